- id: azbroker-state-check
  name: azbroker state check
  description: Finds Azure sign-in settings in the files of Pulumi, Terraform and Terragrunt. It needs azbroker on PATH.
  language: system
  entry: azbroker state check --skip-unknown
  # The file names follow, and one may start with a dash.
  args: ["--"]
  require_serial: true
