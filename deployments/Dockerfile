# From the repository's root:
#   docker build -f deployments/Dockerfile --build-arg VERSION=$(git describe --always) -t tallymeter .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath \
    -ldflags "-s -w -X github.com/tallymeter/tallymeter/internal/app.Version=$VERSION" \
    -o /out/ ./cmd/consumer ./cmd/backfill

# The programs are static and carry their own time zones.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/usr/local/bin/consumer"]
