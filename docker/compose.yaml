# Terraform beside the broker. Only the broker gets the secret.
# Copy this file to the Terraform folder, export the four ARM_ variables, and run:
#   docker compose up --exit-code-from terraform

services:
  azbroker:
    image: ghcr.io/your-org/azbroker:0.2.0
    environment:
      ARM_TENANT_ID: ${ARM_TENANT_ID:?}
      ARM_CLIENT_ID: ${ARM_CLIENT_ID:?}
      ARM_CLIENT_SECRET: ${ARM_CLIENT_SECRET:?}
    # Longer than request_timeout, so that requests in flight can finish.
    stop_grace_period: 20s
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  terraform:
    image: docker.io/hashicorp/terraform:1.15.5
    network_mode: service:azbroker
    depends_on:
      azbroker:
        condition: service_healthy
    environment:
      ARM_USE_MSI: "true"
      ARM_MSI_ENDPOINT: http://127.0.0.1:16925/metadata/identity/oauth2/token
      IDENTITY_ENDPOINT: http://127.0.0.1:16925/metadata/identity/oauth2/token
      IDENTITY_HEADER: azbroker
      ARM_TENANT_ID: ${ARM_TENANT_ID:?}
      ARM_SUBSCRIPTION_ID: ${ARM_SUBSCRIPTION_ID:?}
    # Time for an interrupted Terraform to save its state.
    stop_grace_period: 5m
    volumes:
      - .:/project
    working_dir: /project
    entrypoint: [sh, -c]
    command: [terraform init -input=false && exec terraform plan -input=false]
