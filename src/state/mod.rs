//! Pulumi and Terraform files. Uses no network.
