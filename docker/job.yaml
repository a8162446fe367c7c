# Terraform with the broker as a native sidecar (Kubernetes 1.29 or later), signed in by
# Entra workload identity. Replace the ids and your-org, then:
#   kubectl create configmap terraform --from-file=main.tf
#   kubectl apply -f job.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: terraform
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
---
apiVersion: batch/v1
kind: Job
metadata:
  name: terraform
spec:
  backoffLimit: 0
  # A sidecar that cannot sign in is restarted for ever, and the job never starts.
  activeDeadlineSeconds: 3600
  template:
    metadata:
      labels:
        azure.workload.identity/use: "true"
      annotations:
        # Only the broker gets the federated token.
        azure.workload.identity/skip-containers: stand-in;terraform
    spec:
      serviceAccountName: terraform
      automountServiceAccountToken: false
      restartPolicy: Never
      # Time for an interrupted Terraform to save its state. The sidecar serves until it has.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: stand-in
          image: ghcr.io/your-org/azbroker:0.2.0
          args: [stand-in, install, /shared]
          volumeMounts:
            - { name: stand-in, mountPath: /shared }
          resources:
            requests: { cpu: 10m, memory: 16Mi }
            limits: { memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
        - name: azbroker
          image: ghcr.io/your-org/azbroker:0.2.0
          restartPolicy: Always
          env:
            - name: AZBROKER_SOURCE
              value: oidc
            - name: AZBROKER_LOG_FORMAT
              value: json
          # The kubelet's HTTP probes do not come through loopback.
          startupProbe:
            exec:
              command: [/azbroker, wait, --timeout, 20s]
            periodSeconds: 1
            timeoutSeconds: 25
            failureThreshold: 3
          resources:
            requests: { cpu: 10m, memory: 16Mi }
            limits: { memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: terraform
          image: docker.io/hashicorp/terraform:1.15.5
          command: [sh, -c]
          args:
            - cp /source/*.tf . && terraform init -input=false && exec terraform plan -input=false
          workingDir: /project
          env:
            - name: AZBROKER_URL
              value: http://127.0.0.1:16925
            - name: AZBROKER_CALLERS
              value: loopback
            - name: AZBROKER_ROUTE
              value: cli
            - name: AZURE_TOKEN_CREDENTIALS
              value: AzureCLICredential
            - name: ARM_MSI_ENDPOINT
              value: http://127.0.0.1:16925/metadata/identity/oauth2/token
            - name: IDENTITY_ENDPOINT
              value: http://127.0.0.1:16925/metadata/identity/oauth2/token
            - name: IDENTITY_HEADER
              value: azbroker
            - name: ARM_SUBSCRIPTION_ID
              value: 00000000-0000-0000-0000-000000000000
          volumeMounts:
            - { name: source, mountPath: /source, readOnly: true }
            - { name: project, mountPath: /project }
            - { name: stand-in, mountPath: /usr/local/bin/az, subPath: az, readOnly: true }
            - { name: stand-in, mountPath: /usr/local/bin/azbroker, subPath: azbroker, readOnly: true }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: source
          configMap:
            name: terraform
        - name: project
          emptyDir: {}
        - name: stand-in
          emptyDir: {}
