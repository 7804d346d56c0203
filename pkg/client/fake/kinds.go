package fake

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vane/vane/internal/encoding/protokinds"
)

// These tables say how built-in kinds depart from a plain custom resource.
// They are shorter than a real server's, and must stay so: existing tests set
// the status of other kinds with a plain Update.

func builtInStatusKinds() sets.Set[schema.GroupVersionKind] {
	all := sets.New[schema.GroupVersionKind]()
	for kind := range groupKinds(map[string][]string{
		"":                             {"Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim", "Pod", "ReplicationController", "Service"},
		"apiextensions.k8s.io":         {"CustomResourceDefinition"},
		"apps":                         {"DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"},
		"autoscaling":                  {"HorizontalPodAutoscaler"},
		"batch":                        {"CronJob", "Job"},
		"certificates.k8s.io":          {"CertificateSigningRequest"},
		"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
		"networking.k8s.io":            {"Ingress", "NetworkPolicy"},
		"policy":                       {"PodDisruptionBudget"},
		"storage.k8s.io":               {"VolumeAttachment"},
	}) {
		all.Insert(kind.WithVersion("v1"))
	}
	return all
}

// updatedWithoutVersion holds the kinds whose updates need no resource version.
var updatedWithoutVersion = groupKinds(map[string][]string{
	"": {
		"ConfigMap", "Event", "LimitRange", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim",
		"Pod", "PodTemplate", "ReplicationController", "ResourceQuota", "Secret", "Service", "ServiceAccount",
	},
	"apps":                      {"ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"},
	"autoscaling":               {"HorizontalPodAutoscaler"},
	"batch":                     {"CronJob", "Job"},
	"rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
})

// createdByUpdate holds the kinds that an update creates when they are missing.
var createdByUpdate = groupKinds(map[string][]string{"": {"Event", "LimitRange", "Service"}})

// scalable holds the kinds with a scale subresource.
var scalable = groupKinds(map[string][]string{
	"":     {"ReplicationController"},
	"apps": {"Deployment", "ReplicaSet", "StatefulSet"},
})

// The names of these kinds are DNS labels, or any segment of a path. Others' are DNS subdomains.
var (
	namedByLabel = groupKinds(map[string][]string{"": {"Namespace", "Service"}, "apps": {"StatefulSet"}})
	namedFreely  = groupKinds(map[string][]string{
		"":                          {"Event"},
		"apiregistration.k8s.io":    {"APIService"},
		"certificates.k8s.io":       {"CertificateSigningRequest", "ClusterTrustBundle"},
		"coordination.k8s.io":       {"LeaseCandidate"},
		"networking.k8s.io":         {"IPAddress"},
		"policy":                    {"PodDisruptionBudget"},
		"rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
		"storage.k8s.io":            {"CSIDriver"},
	})
)

// isBuiltIn tells the kinds of Kubernetes from custom resources.
func isBuiltIn(gvk schema.GroupVersionKind) bool {
	return protokinds.HasKind(gvk) || gvk.Group == "apiextensions.k8s.io" || gvk.Group == "apiregistration.k8s.io"
}

func groupKinds(byGroup map[string][]string) sets.Set[schema.GroupKind] {
	all := sets.New[schema.GroupKind]()
	for group, kinds := range byGroup {
		for _, kind := range kinds {
			all.Insert(schema.GroupKind{Group: group, Kind: kind})
		}
	}
	return all
}

// resourceOf guesses as the tracker's Add does, so that both agree.
func resourceOf(gvk schema.GroupVersionKind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return plural
}
