package migrate

import "slices"

const guide = "docs/migrating.md in Vane"

// omissions are the parts of controller-runtime that Vane lacks, each with its
// way out. The guide has the same table, and a test keeps the two in step.
var omissions = []struct {
	names  []string
	wayOut string
}{
	{
		[]string{"pkg/cache.Options.NewInformer"},
		"Vane's informers are its own. Shape what they hold with selectors, transforms and DefaultWatchErrorHandler.",
	},
	{
		[]string{"pkg/cache/cacheapi"},
		"Use the same names in pkg/cache and pkg/client.",
	},
	{
		[]string{"pkg/cache/informertest"},
		"Use a real cache on pkg/envtest, or embed cache.Cache in a stub of your own.",
	},
	{
		[]string{"pkg/controller/controllertest"},
		"Use queue.New for a queue, and source.Channel or an informer on client-go's fake clientset for events.",
	},
	{
		[]string{"pkg/leaderelection/fake"},
		"Elect on pkg/envtest, or pass a lock of your own as LeaderElectionResourceLockInterface.",
	},
	{
		[]string{"pkg/certwatcher/metrics", "pkg/webhook/admission/metrics", "pkg/webhook/conversion/metrics"},
		"The metrics keep their names: gather them from metrics.Registry.",
	},
	{
		[]string{"pkg/certwatcher.CertWatcher.Watch"},
		"Call Start.",
	},
	{
		[]string{"pkg/certwatcher.CertWatcher.RWMutex"},
		"Drop the locking: the watcher is safe for concurrent use.",
	},
	{
		[]string{
			"pkg/envtest.Environment.DownloadBinaryAssets",
			"pkg/envtest.Environment.DownloadBinaryAssetsIndexURL",
			"pkg/envtest.Environment.DownloadBinaryAssetsVersion",
			"pkg/envtest.DefaultBinaryAssetsIndexURL",
		},
		"Remove it: Vane builds the servers. For another version of Kubernetes, set KUBEBUILDER_ASSETS.",
	},
	{
		[]string{"pkg/envtest.DefaultKubeAPIServerFlags"},
		"Change flags with ControlPlane.GetAPIServer().Configure().",
	},
	{
		[]string{"pkg/envtest.APIServer.InsecureServing", "pkg/envtest.APIServer.SecurePort", "pkg/envtest.APIServer.URL"},
		"Use SecureServing, or the rest.Config that Start returns.",
	},
	{
		[]string{"pkg/envtest.ControlPlane.APIURL", "pkg/envtest.ControlPlane.RESTClientConfig"},
		"Use the rest.Config that Start returns.",
	},
	{
		[]string{"pkg/envtest.ControlPlane.KubeCtl"},
		"Call Kubectl on a user from AddUser.",
	},
	{
		[]string{"pkg/runtime/inject"},
		"Pass the client, scheme or decoder to your type when you construct it.",
	},
}

func insteadOf(name string) string {
	for _, omission := range omissions {
		if slices.Contains(omission.names, name) {
			return omission.wayOut
		}
	}
	return "For what to use instead, see " + guide + "."
}
