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
    volumes:
      # The image fills this volume with the stand-in az.
      - stand-in-0.2.0:/stand-in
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
      AZBROKER_URL: http://127.0.0.1:16925
      AZBROKER_CALLERS: loopback
      AZBROKER_ROUTE: cli
      AZURE_TOKEN_CREDENTIALS: AzureCLICredential
      ARM_MSI_ENDPOINT: http://127.0.0.1:16925/metadata/identity/oauth2/token
      IDENTITY_ENDPOINT: http://127.0.0.1:16925/metadata/identity/oauth2/token
      IDENTITY_HEADER: azbroker
      ARM_SUBSCRIPTION_ID: ${ARM_SUBSCRIPTION_ID:?}
    # Time for an interrupted Terraform to save its state.
    stop_grace_period: 5m
    volumes:
      - .:/project
      # This folder is on the image's PATH, and empty.
      - stand-in-0.2.0:/usr/local/sbin:ro,nocopy
    working_dir: /project
    entrypoint: [sh, -c]
    command: [terraform init -input=false && exec terraform plan -input=false]

volumes:
  # A volume is filled only once, so its name has the image's version.
  stand-in-0.2.0:
