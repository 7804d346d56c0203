package children_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/children"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/webhook/admission"
)

// mutate installs a webhook for the objects of type T in the world's namespace. It returns the number of its edits.
func mutate[T client.Object](w *world, edit func(obj T, creating bool)) *atomic.Int32 {
	var called atomic.Bool
	edits := &atomic.Int32{}
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		called.Store(true)
		decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(req.Object.Raw, nil, nil)
		obj, ok := decoded.(T)
		if !ok || *req.DryRun {
			return admission.Allowed("")
		}
		edits.Add(1)
		edit(obj, req.Operation == admissionv1.Create)
		edited, err := json.Marshal(obj)
		if err != nil {
			return admission.Denied(err.Error())
		}
		return admission.PatchResponseFromRaw(req.Object.Raw, edited)
	})})
	w.t.Cleanup(server.Close)
	w.must(w.other.Create(w.t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: w.namespace},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "children.test.vane.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"", "apps"}, APIVersions: []string{"v1"}, Resources: []string{"*"}},
			}},
		}},
	}))
	testenv.Eventually(w.t, "the webhook", func() bool {
		return w.other.Create(w.t.Context(), w.configMap("probe"), client.DryRunAll) == nil && called.Load()
	})
	return edits
}

func stamp(obj client.Object) { obj.GetAnnotations()["stamp"] = rand.Text() }

func TestAChildRestsUnderAWebhook(t *testing.T) {
	t.Parallel()
	database := func(s *appsv1.StatefulSet) *corev1.Container {
		containers := s.Spec.Template.Spec.Containers
		return &containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "db" })]
	}
	for name, c := range map[string]struct {
		edit func(s *appsv1.StatefulSet, creating bool)
		// hidden says that managedFields can't tell the edit from drift, so that a new process applies once.
		hidden bool
	}{
		"that changes a field of ours": {edit: func(s *appsv1.StatefulSet, _ bool) { database(s).Image = "mirror/db:1" }},
		"that removes a field of ours": {edit: func(s *appsv1.StatefulSet, _ bool) { database(s).Env[0].Value = "" }},
		"that empties an atomic list":  {hidden: true, edit: func(s *appsv1.StatefulSet, _ bool) { database(s).Args = nil }},
		"that stamps each write":       {edit: func(s *appsv1.StatefulSet, _ bool) { stamp(s) }},
		"that acts only on create": {edit: func(s *appsv1.StatefulSet, creating bool) {
			if creating {
				database(s).Image, database(s).Args = "mirror/db:1", append(database(s).Args, "--traced")
			}
		}},
		"that injects items": {edit: func(s *appsv1.StatefulSet, _ bool) {
			if pod := &s.Spec.Template.Spec; len(pod.Containers) == 1 {
				database(s).Env = slices.Insert(database(s).Env, 1, corev1.EnvVar{Name: "PROXY"})
				pod.Containers = slices.Insert(pod.Containers, 0, corev1.Container{Name: "proxy", Image: "proxy"})
			}
		}},
		"that reorders our items, and stamps": {hidden: true, edit: func(s *appsv1.StatefulSet, _ bool) {
			slices.Reverse(database(s).Env)
			stamp(s)
		}},
		"that replaces an atomic map": {hidden: true, edit: func(s *appsv1.StatefulSet, _ bool) {
			s.Spec.Template.Spec.NodeSelector = map[string]string{"pool": "theirs"}
		}},
		"that clears managedFields": {hidden: true, edit: func(s *appsv1.StatefulSet, _ bool) { s.ManagedFields = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			edits := mutate(w, c.edit)
			sts := w.statefulSet()
			sts.Spec.Template.Spec.NodeSelector = map[string]string{"disk": "fast"}
			for version := range int32(2) {
				sts.Spec.MinReadySeconds = version + 1
				w.must(w.apply(sts))
				w.rests(sts)
			}
			w.must(w.other.Status().Patch(t.Context(), stored(w, sts), client.RawPatch(types.MergePatchType, []byte(`{"status":{"replicas":1}}`))))
			w.restart()
			w.rests(sts)
			if edits.Load() != 2 {
				t.Errorf("the webhook has edited %d writes", edits.Load())
			}

			children.ForgetAnswer(stored(w, sts).UID)
			if c.hidden {
				w.must(w.apply(sts))
			}
			w.rests(sts)

			w.edit(sts, types.MergePatchType, `{"spec":{"minReadySeconds":9}}`)
			if w.must(w.apply(sts)); stored(w, sts).Spec.MinReadySeconds != 2 {
				t.Error("drift was not repaired")
			}
		})
	}
}

func TestASecretWhoseValuesAWebhookRewritesRests(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mutate(w, func(s *corev1.Secret, _ bool) { s.Data["p"] = append(s.Data["p"], rand.Text()...) })
	for _, password := range []string{"1", "2"} {
		secret := &corev1.Secret{ObjectMeta: w.meta("login"), StringData: map[string]string{"p": password}}
		applied := func() {
			t.Helper()
			w.must(w.apply(secret))
			if got := string(stored(w, secret).Data["p"]); got == password || got[:1] != password {
				t.Errorf("got %q for %q", got, password)
			}
			w.rests(secret)
		}
		applied()
		w.edit(secret, types.MergePatchType, `{"stringData":{"p":"x"}}`)
		applied()
	}
}

func TestAPodAndAJobRestAndNameWhatIsImmutable(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mutate(w, func(p *corev1.Pod, creating bool) {
		if creating {
			p.Spec.Containers = slices.Insert(p.Spec.Containers, 0, corev1.Container{Name: "proxy", Image: "proxy"})
			p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "token"})
		}
	})
	spec := w.statefulSet().Spec.Template.Spec
	spec.RestartPolicy, spec.Hostname, spec.Containers[0].WorkingDir = corev1.RestartPolicyNever, "db", "/data"
	spec.Containers[0].Resources = corev1.ResourceRequirements{}
	spec.Tolerations = []corev1.Toleration{{Key: "slow", Operator: corev1.TolerationOpExists}} // to which the server adds its own
	pod := &corev1.Pod{ObjectMeta: w.meta("db"), Spec: *spec.DeepCopy()}
	job := &batchv1.Job{ObjectMeta: w.meta("db"), Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}
	w.must(w.apply(pod, job))
	w.must(w.other.SubResource("binding").Create(t.Context(), stored(w, pod), &corev1.Binding{ObjectMeta: w.meta("db"), Target: corev1.ObjectReference{Name: "node"}}))
	w.restart()
	w.rests(pod, job)

	pod.Spec.Containers[0].Image, job.Spec.Parallelism = "db:2", new(int32(2))
	w.must(w.apply(pod, job))
	w.rests(pod, job)

	pod.Spec.Hostname, job.Spec.Template.Spec.Containers[0].WorkingDir = "", ""
	wantError(t, w.apply(pod), "change of spec.hostname or spec.tolerations;")
	wantError(t, w.apply(job), "change of spec.template.spec.containers[0].workingDir;")

	w.must(children.For(w.mgr.GetClient(), w.owner, pod, job).Prune(t.Context()))
	if w.exists(job) || stored(w, pod).DeletionTimestamp == nil {
		t.Error("the Job waits to orphan its Pods, or the Pod was not deleted")
	}
}
