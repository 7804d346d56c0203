package envtest_test

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/envtest"
)

// A site is a namespace of a cluster that runs the built-in controllers.
type site struct {
	*kubernetes.Clientset
	config    *rest.Config
	namespace string
}

func TestBuiltInControllers(t *testing.T) {
	t.Parallel()
	env := sharedEnvironment(t)
	client := clientFor(t, env.Config)
	for name, scenario := range map[string]func(*testing.T, site){
		"a Deployment rolls out and is collected":          deploymentRollsOut,
		"a StatefulSet's namespace can be deleted":         statefulSetNamespaceIsDeleted,
		"a Job completes":                                  jobCompletes,
		"the children of a later CRD's object are removed": laterCRDIsCollected,
		"the node respects gates and other schedulers":     nodeRespectsGates,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace, err := client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "site-"}}, metav1.CreateOptions{})
			check(t, err)
			scenario(t, site{client, env.Config, namespace.Name})
		})
	}
}

var (
	web      = metav1.ObjectMeta{Name: "web"}
	selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
)

func podTemplate() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "init", Image: "init"}, {Name: "sidecar", Image: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
			Containers:     []corev1.Container{{Name: "web", Image: "web:1"}},
		},
	}
}

func (s site) pods(t *testing.T) []corev1.Pod {
	t.Helper()
	list, err := s.CoreV1().Pods(s.namespace).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	return list.Items
}

func ready(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func deploymentRollsOut(t *testing.T, s site) {
	deployments := s.AppsV1().Deployments(s.namespace)
	_, err := deployments.Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: web, Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selector, Template: podTemplate()},
	}, metav1.CreateOptions{})
	check(t, err)
	for _, image := range []string{"web:1", "web:2"} {
		_, err := deployments.Patch(t.Context(), "web", types.JSONPatchType,
			[]byte(`[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "`+image+`"}]`), metav1.PatchOptions{})
		check(t, err)
		testenv.Eventually(t, "two available Pods of "+image+" and no other", func() bool {
			deployment, err := deployments.Get(t.Context(), "web", metav1.GetOptions{})
			check(t, err)
			pods := s.pods(t)
			return deployment.Status.AvailableReplicas == 2 && len(pods) == 2 &&
				!slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !ready(p) || p.Spec.Containers[0].Image != image })
		})
	}
	check(t, deployments.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	testenv.Eventually(t, "the Pods to be collected", func() bool { return len(s.pods(t)) == 0 })
}

func statefulSetNamespaceIsDeleted(t *testing.T, s site) {
	claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	sets := s.AppsV1().StatefulSets(s.namespace)
	_, err := sets.Create(t.Context(), &appsv1.StatefulSet{ObjectMeta: web, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), Selector: selector, Template: podTemplate(), VolumeClaimTemplates: []corev1.PersistentVolumeClaim{claim},
	}}, metav1.CreateOptions{})
	check(t, err)
	testenv.Eventually(t, "two ready replicas and the default service account", func() bool {
		set, err := sets.Get(t.Context(), "web", metav1.GetOptions{})
		check(t, err)
		_, err = s.CoreV1().ServiceAccounts(s.namespace).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil && set.Status.ReadyReplicas == 2
	})
	check(t, s.CoreV1().Namespaces().Delete(t.Context(), s.namespace, metav1.DeleteOptions{}))
	testenv.Eventually(t, "the namespace to go", func() bool {
		_, err := s.CoreV1().Namespaces().Get(t.Context(), s.namespace, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func jobCompletes(t *testing.T, s site) {
	template := podTemplate()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	jobs := s.BatchV1().Jobs(s.namespace)
	_, err := jobs.Create(t.Context(), &batchv1.Job{ObjectMeta: web, Spec: batchv1.JobSpec{Template: template}}, metav1.CreateOptions{})
	check(t, err)
	testenv.Eventually(t, "the Job to complete", func() bool {
		job, err := jobs.Get(t.Context(), "web", metav1.GetOptions{})
		check(t, err)
		return job.Status.CompletionTime != nil && job.Status.Succeeded == 1
	})
}

func laterCRDIsCollected(t *testing.T, s site) {
	_, err := envtest.InstallCRDs(s.config, envtest.CRDInstallOptions{CRDs: crds{newCRD("later.test", "v1")}})
	check(t, err)
	things := dynamic.NewForConfigOrDie(s.config).Resource(schema.GroupVersionResource{Group: "later.test", Version: "v1", Resource: "things"}).Namespace(s.namespace)
	owner := &unstructured.Unstructured{}
	check(t, owner.UnmarshalJSON([]byte(`{"apiVersion": "later.test/v1", "kind": "Thing", "metadata": {"name": "owner"}}`)))
	owner, err = things.Create(t.Context(), owner, metav1.CreateOptions{})
	check(t, err)
	_, err = s.CoreV1().Pods(s.namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "child", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}},
		Spec:       podTemplate().Spec,
	}, metav1.CreateOptions{})
	check(t, err)
	check(t, things.Delete(t.Context(), "owner", metav1.DeleteOptions{}))
	testenv.Eventually(t, "the child to be collected", func() bool { return len(s.pods(t)) == 0 })
}

func nodeRespectsGates(t *testing.T, s site) {
	pods := s.CoreV1().Pods(s.namespace)
	foreign, gated := podTemplate().Spec, podTemplate().Spec
	foreign.SchedulerName = "another"
	gated.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/open"}}
	for _, pod := range []*corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}, Spec: foreign},
		{ObjectMeta: metav1.ObjectMeta{Name: "gated"}, Spec: gated},
	} {
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		check(t, err)
	}
	testenv.Eventually(t, "the gated Pod to run", func() bool { return s.pods(t)[1].Status.Phase == corev1.PodRunning })
	if ready(s.pods(t)[1]) {
		t.Error("the Pod is ready behind a closed gate")
	}
	_, err := pods.Patch(t.Context(), "gated", types.StrategicMergePatchType,
		[]byte(`{"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}}`), metav1.PatchOptions{}, "status")
	check(t, err)
	testenv.Eventually(t, "the gated Pod to be ready", func() bool { return ready(s.pods(t)[1]) })
	if node := s.pods(t)[0].Spec.NodeName; node != "" {
		t.Errorf("another scheduler's Pod was bound to %s", node)
	}
}
