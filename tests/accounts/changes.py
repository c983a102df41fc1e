"""Make the changes of a counterfactual, from the very text that is shown."""

import pandas as pd

from te2rules_spark.readers.encoders import plain_labels


def changed(rows, changes):
    records = rows.astype(object).to_dict("records")
    for record, own in zip(records, changes, strict=True):
        for name, text in ((change["feature"], change["becomes"]) for change in own):
            kind = rows[name].dtype
            if isinstance(bands := getattr(kind, "categories", None), pd.IntervalIndex):
                record[name] = bands[plain_labels(bands, "bands").index(text)]
                continue
            is_number = pd.api.types.is_numeric_dtype(getattr(kind, "categories", kind))
            record[name] = float({"true": 1, "false": 0}.get(text, text)) if is_number else text
    return pd.DataFrame(records, index=rows.index).astype(rows.dtypes.to_dict())
