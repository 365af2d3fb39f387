# From the root of the repository:
#   docker build -f examples/deploy/Dockerfile -t shuffled .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/shuffled ./cmd/shuffled

# Workers run inside this image, so choose a base that has what they need.
FROM python:3.13-slim
COPY --from=build /out/shuffled /usr/local/bin/shuffled
COPY examples/deploy/enrich.py /opt/workers/
# shuffled starts the workers, and tini reaps whatever they leave behind.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/shuffled
USER 65532:65532
EXPOSE 7401 7501
ENTRYPOINT ["tini", "--", "shuffled"]
