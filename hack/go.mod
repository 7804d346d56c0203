module github.com/vane/vane/hack

go 1.26.0

require (
	github.com/google/go-cmp v0.7.0
	github.com/vane/vane v0.0.0
	golang.org/x/tools v0.47.0
)

require (
	go.yaml.in/yaml/v2 v2.4.4 // indirect
	golang.org/x/mod v0.37.0 // indirect
	golang.org/x/sync v0.22.0 // indirect
	golang.org/x/sys v0.47.0 // indirect
	golang.org/x/term v0.45.0 // indirect
	k8s.io/apimachinery v0.37.2 // indirect
	sigs.k8s.io/yaml v1.6.0 // indirect
)

replace github.com/vane/vane => ..
