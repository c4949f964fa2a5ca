# From the top of the repository: docker build -f deploy/Dockerfile -t paygrid .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/paygrid ./cmd/paygrid \
 && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/paygrid /usr/bin/paygrid
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 7700/tcp 7700/udp 7780/tcp
ENTRYPOINT ["/usr/bin/paygrid"]
CMD ["serve"]
