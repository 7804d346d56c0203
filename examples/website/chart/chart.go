// Package chart gives Go programs the generated manifests of the operator's Helm chart.
package chart

import _ "embed"

// Namespace stands in the generated manifests for that of the release.
const Namespace = "website-system"

// CRD is the YAML that defines the Website resource.
//
//go:embed crds/examples.vane.dev_websites.yaml
var CRD []byte

// Webhooks is the YAML of the mutating and the validating webhook configuration.
//
//go:embed generated/manifests.yaml
var Webhooks []byte
