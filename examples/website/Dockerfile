# Build from the repository's root:
#
#   docker build -f examples/website/Dockerfile -t website-operator:0.1.0 .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags="-s -w" -o /out/website ./examples/website

FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /out/website /website
# A number, because the kubelet can't tell whether a name is root's.
USER 65532:65532
ENTRYPOINT ["/website"]
