"""The package's metadata. Build and tool settings are in pyproject.toml."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
INIT = (HERE / "te2rules_spark" / "__init__.py").read_text(encoding="utf-8")

# Not a requirement, because installing pyspark breaks a Databricks serverless session.
SPARK = ["pyspark>=3.5"]

# What the test suite needs beside the package.
TEST = [
    "catboost",
    "lightgbm",
    "mlflow",
    "playwright",
    "pyspark[connect]>=3.5",
    "pytest",
]

setup(
    name="te2rules-spark",
    version=re.findall(r'^__version__ = "(.+)"$', INIT, flags=re.MULTILINE)[0],
    description="Short, faithful rule lists from tree ensembles, on Spark or in-process",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10",
    packages=find_packages(include=["te2rules_spark", "te2rules_spark.*"]),
    package_data={
        "te2rules_spark": ["py.typed"],
        "te2rules_spark.cli": ["log4j2.properties"],
        "te2rules_spark.report": ["templates/*"],
    },
    # The floors are the versions in Databricks Runtime 15.4 ML, pydantic aside.
    install_requires=[
        "duckdb>=1.2",
        "Jinja2>=3.1",
        "numba>=0.57.1,<0.69",  # kernels/jit.py builds on its internals: test before raising this
        "numpy>=1.23.5",
        "pandas>=1.5.3",
        "pyarrow>=14.0.1",
        "pydantic>=2",
        "PyYAML>=6",
        "scikit-learn>=1.3",  # XGBClassifier, which the demo trains, needs it
        "sqlglot>=26",
        "tqdm>=4.65",
        "xgboost>=2.0.3",
    ],
    extras_require={
        "spark": SPARK,
        "dev": [*TEST, "build", "import-linter", "mypy", "ruff", "types-PyYAML"],
        "bench": [
            "anchor-exp",
            "catboost",
            "dice-ml",
            "imodels",
            "lightgbm",
            "matplotlib",
            "psutil",
            "pyspark[connect]>=4",
            "scikit-learn",
            "te2rules",
            "woodelf-explainer",
        ],
    },
    entry_points={"console_scripts": ["te2rules-spark = te2rules_spark.cli.main:launch"]},
    classifiers=[
        "Intended Audience :: Science/Research",
        "Programming Language :: Python :: 3",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Typing :: Typed",
    ],
)
