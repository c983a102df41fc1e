# A Databricks bundle: builds the wheel and schedules the nightly job. From this folder:
#
#   databricks bundle deploy      after setting the variables below
#   databricks bundle run mine    once, for the first list
#   databricks bundle run nightly
bundle:
  name: te2rules-spark

variables:
  model:
    description: A path or an MLflow URI
    default: models:/main.risk.abuse@champion
  allow_pickle:
    description: Whether to load a pickled model, which can run any code
    default: "false"
  accounts_table:
    description: Every account, flagged or not
    default: main.risk.accounts
  id_col:
    default: account_id
  date_col:
    description: The column of accounts_table that holds each night's date
    default: snapshot_date
  output_table:
    default: main.risk.account_explanations
  out:
    description: A folder in a volume, for the rules, reports and manifests
    default: /Volumes/main/risk/te2rules
  node_type:
    description: Such as m5d.2xlarge (AWS), Standard_D8ds_v5 (Azure) or n2-standard-8 (GCP)
    default: m5d.2xlarge

sync:
  paths: [..]

artifacts:
  wheel:
    type: whl
    path: ..
    build: python3 -m pip wheel --no-deps --wheel-dir dist .

resources:
  jobs:
    mine:
      name: te2rules mine
      parameters: &parameters
        - name: run_date
          default: "{{job.start_time.iso_date}}"
      job_clusters: &clusters
        - job_cluster_key: cluster
          new_cluster:
            spark_version: 17.3.x-cpu-ml-scala2.13
            node_type_id: ${var.node_type}
            num_workers: 2
            data_security_mode: SINGLE_USER
            spark_env_vars:
              MLFLOW_EXPERIMENT_NAME: /Users/${workspace.current_user.userName}/te2rules-spark
      tasks:
        - task_key: mine
          job_cluster_key: cluster
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: te2rules_spark
            entry_point: te2rules-spark
            parameters:
              - mine
              - --model=${var.model}
              - --data=${var.accounts_table}
              - --where=${var.date_col} = '{run_date}'
              - --run-date={{job.parameters.run_date}}
              - --rules=${var.out}/rules
              - --out=${var.out}/rules
              - --holdout=0.2
              - --population=true
              - --min-list-precision=0.8
              - --min-explained=0.5
              - --allow-pickle=${var.allow_pickle}
              - --mlflow

    nightly:
      name: te2rules nightly
      schedule:
        quartz_cron_expression: 0 0 3 * * ?
        timezone_id: UTC
      max_concurrent_runs: 1
      parameters: *parameters
      job_clusters: *clusters
      tasks:
        - task_key: explain
          job_cluster_key: cluster
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: te2rules_spark
            entry_point: te2rules-spark
            parameters:
              - explain
              - --model=${var.model}
              - --data=${var.accounts_table}
              - --where=${var.date_col} = '{run_date}'
              - --run-date={{job.parameters.run_date}}
              - --rules=${var.out}/rules
              - --refresh
              - --out=${var.out}/explained
              - --previous=${var.out}/explained
              - --id-col=${var.id_col}
              - --table=${var.output_table}
              - --table-format=delta
              - --population=true
              - --min-list-precision=0.8
              - --min-explained=1
              - --allow-pickle=${var.allow_pickle}
              - --mlflow

targets:
  dev:                  # names the jobs after you, and pauses the schedule
    mode: development
    default: true
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/prod
