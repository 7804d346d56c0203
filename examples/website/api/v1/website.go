package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Website serves the files of a ConfigMap over HTTP.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,62}$')",message="the name is also the Service's: it must start with a letter, have no dots, and be at most 63 characters long"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.status.url`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Website struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec WebsiteSpec `json:"spec"`
	// +optional
	Status WebsiteStatus `json:"status,omitzero"`
}

// WebsiteSpec says what to serve, and how.
type WebsiteSpec struct {
	// Content names a ConfigMap in the same namespace. Each of its keys is a file.
	// The defaulting webhook sets it to the site's name and "-pages".
	// +kubebuilder:validation:MinLength=1
	Content string `json:"content"`

	// Replicas is the number of Pods.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	Replicas int32 `json:"replicas,omitempty"`

	// Image is a web server that serves /usr/share/nginx/html on port 8080, not as root.
	// +kubebuilder:default="nginxinc/nginx-unprivileged:stable-alpine"
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image,omitempty"`
}

// WebsiteStatus is what the operator last observed.
type WebsiteStatus struct {
	// URL reaches the site from inside the cluster.
	URL string `json:"url,omitempty"`

	// Revision is a digest of the content that was last rolled out to all Pods.
	Revision string `json:"revision,omitempty"`

	// Conditions are ContentFound and Ready.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The conditions of a Website.
const (
	// ContentFound is true while the ConfigMap exists.
	ContentFound = "ContentFound"
	// Ready is true while every Pod is available and has the current content.
	Ready = "Ready"
)

// WebsiteList is a list of Websites.
//
// +kubebuilder:object:root=true
type WebsiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Website `json:"items"`
}
