# From the top of the repository:
#   docker build -f examples/Dockerfile -t promtsd .
#   docker run -p 127.0.0.1:4242:4242 -v promtsd:/data --stop-timeout 30 promtsd
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/promtsd ./cmd/promtsd && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/promtsd /usr/local/bin/promtsd
COPY --from=build --chown=nonroot:nonroot /out/data /data
VOLUME /data
EXPOSE 4242
# Flags after the image's name are added to these.
ENTRYPOINT ["promtsd", "serve", "--listen", ":4242", "--storage.path", "/data"]
