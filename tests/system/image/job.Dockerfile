# Stands in for a job's image. The tests mount this machine's /usr and Terraform into it.
FROM scratch
COPY . /
COPY --from=localhost/azbroker /azbroker /azbroker
