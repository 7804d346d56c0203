//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gomodules.xyz/jsonpatch/v2"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/manager/signals"
	"github.com/vane/vane/pkg/webhook"
	"github.com/vane/vane/pkg/webhook/admission"
)

const beOperator = "be-an-operator"

// init lets the test binary serve the webhooks of testdata/kubebuilder, with options that are meant for a Pod.
func init() {
	if !slices.Contains(os.Args, beOperator) || slices.Contains(os.Args, "dev") {
		return
	}
	fmt.Println("operator has", os.Getenv("KUBECONFIG"))
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", CertDir: "/mounted/by/the/deployment"})
	server.Register("/stamp", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Patched("", jsonpatch.NewOperation("add", "/data", map[string]string{"stamp": "yes"}))
	})})
	server.Register("/judge", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Denied("the judge says no")
	})})
	server.Register("/convert", http.HandlerFunc(convertGadgets))
	utilruntime.Must(server.Start(signals.SetupSignalHandler()))
	os.Exit(0)
}

func convertGadgets(w http.ResponseWriter, req *http.Request) {
	var review apiextensionsv1.ConversionReview
	utilruntime.Must(json.NewDecoder(req.Body).Decode(&review))
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, object := range review.Request.Objects {
		var gadget unstructured.Unstructured
		utilruntime.Must(json.Unmarshal(object.Raw, &gadget))
		gadget.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: &gadget})
	}
	w.Header().Set("Content-Type", "application/json")
	utilruntime.Must(json.NewEncoder(w).Encode(review))
}

// checkWebhooks wants the samples to have been through them, and all three kinds to be called now.
func checkWebhooks(t *testing.T, admin *kubernetes.Clientset) {
	t.Helper()
	testenv.Eventually(t, "the validating webhook to deny a Secret", func() bool {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "s"}}
		_, err := admin.CoreV1().Secrets("default").Create(t.Context(), secret, metav1.CreateOptions{})
		return err != nil && strings.Contains(err.Error(), "the judge says no")
	})
	testenv.Eventually(t, "the Gadget to be converted", func() bool {
		return admin.RESTClient().Get().AbsPath("/apis/dev.test/v2/namespaces/default/gadgets/sample").Do(t.Context()).Error() == nil
	})
	if sample, err := admin.CoreV1().ConfigMaps("default").Get(t.Context(), "sample", metav1.GetOptions{}); err != nil || sample.Data["stamp"] != "yes" {
		t.Errorf("the sample was not stamped: %v, %v", sample, err)
	}
}

func TestDevRunsKubebuildersDirectoriesUnderTheOperatorsAccount(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	dir := t.TempDir()
	testenv.Must(t, os.CopyFS(dir, os.DirFS("testdata/kubebuilder")))
	self, err := os.Executable()
	testenv.Must(t, err)
	cmd := vaneDev("--watch", "--as", "system/controller-manager",
		"--apply", "samples", "--apply", "webhook", "--apply", "rbac", "--apply", "crd", "--", self, beOperator)
	cmd.Dir = dir
	dev := startDev(t, cmd)
	admin := connect(t, dev.kubeconfig())
	operator := connect(t, dev.await("operator has "))
	dev.await("applied Gadget default/sample")
	checkWebhooks(t, admin)

	review, err := operator.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	testenv.Must(t, err)
	user, groups := review.Status.UserInfo, []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:system"}
	if user.Username != "system:serviceaccount:system:controller-manager" || !slices.Equal(slices.Sorted(slices.Values(user.Groups)), groups) {
		t.Errorf("the operator is %v", user)
	}
	mayList := func(resource string) bool {
		err := operator.CoreV1().RESTClient().Get().Namespace("system").Resource(resource).Do(t.Context()).Error()
		if !apierrors.IsForbidden(err) {
			testenv.Must(t, err)
		}
		return err == nil
	}
	if !mayList("configmaps") || mayList("pods") {
		t.Error("the operator's rights are not those of its role")
	}
	role, err := os.ReadFile(filepath.Join(dir, "rbac/role.yaml"))
	testenv.Must(t, err)
	writeFiles(t, dir, "rbac/role.yaml", strings.Replace(string(role), "configmaps", "pods", 1))
	testenv.Eventually(t, "the edit of the role to hold", func() bool { return !mayList("configmaps") && mayList("pods") })

	writeFiles(t, dir, "samples/bad.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: bad}")
	dev.await("the judge says no")
	testenv.Must(t, os.Remove(filepath.Join(dir, "samples/bad.yaml")))
	writeFiles(t, dir, "rbac/role.yaml", strings.Split(string(role), "---")[0])
	dev.await("deleted RoleBinding system/manager")
	testenv.Eventually(t, "the removal of the role to hold", func() bool { return !mayList("pods") })
	dev.interrupt()
	if starts := strings.Count(dev.output(), "operator has"); starts != 1 {
		t.Errorf("the operator was started %d times", starts)
	}
}

func TestDevKeepsItsClusterInADataDirThroughAKillAndLostPorts(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	data := filepath.Join(t.TempDir(), "new dir")
	stream := "apiVersion: cert-manager.io/v1\nkind: Certificate\nmetadata: {name: serving-cert}\n"
	for _, file := range []string{"crd/gadgets", "webhook/manifests", "samples/samples"} {
		content, err := os.ReadFile("testdata/kubebuilder/" + file + ".yaml")
		testenv.Must(t, err)
		stream += "---\n" + string(content)
	}
	piped := func(args ...string) *exec.Cmd {
		cmd := vaneDev(append([]string{"--data-dir", data, "--apply", "-"}, args...)...)
		cmd.Stdin = strings.NewReader(stream)
		return cmd
	}

	// With no command, the user starts the operator with what is printed.
	dev := startDev(t, piped())
	dev.await("skipped Certificate serving-cert")
	address, _, _ := strings.Cut(dev.await("ready at https://"), ". ")
	kubeconfig := dev.kubeconfig()
	first := connect(t, kubeconfig)
	served := strings.Trim(dev.await("export VANE_DEV_WEBHOOKS="), "'")
	byHand := exec.Command(os.Args[0], beOperator)
	byHand.Env = []string{"VANE_DEV_WEBHOOKS=" + served}
	operator := startDev(t, byHand)
	dev.await("applied Gadget default/sample")
	checkWebhooks(t, first)
	_, err := first.CoreV1().ConfigMaps("default").Patch(t.Context(), "sample", "application/merge-patch+json", []byte(`{"data": {"edit": "mine"}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	if output, err := piped().CombinedOutput(); err == nil || !strings.Contains(string(output), "another vane dev is using") {
		t.Errorf("a second run on the directory gave %v and %q", err, output)
	}
	operator.stop(os.Kill)
	dev.stop(os.Kill)
	testenv.Eventually(t, "the cluster to go", func() bool {
		left, _ := os.ReadDir(dev.temp)
		return len(left) == 0
	})

	dev = startDev(t, piped("--", os.Args[0], beOperator))
	dev.await("operator has " + kubeconfig)
	checkWebhooks(t, first) // with the address and credentials of the first run
	if strings.Contains(dev.output(), "applied") {
		t.Error("unchanged manifests were applied again")
	}
	dev.interrupt()

	webhookPort, _, _ := strings.Cut(served, ",")
	for _, port := range []string{address, "127.0.0.1:" + webhookPort} {
		stranger, err := net.Listen("tcp", port)
		testenv.Must(t, err)
		defer stranger.Close()
	}
	dev = startDev(t, vaneDev("--data-dir", data, "--", os.Args[0], beOperator))
	dev.await("is taken, so the cluster moves")
	dev.await("operator has " + kubeconfig)
	moved := connect(t, kubeconfig)
	checkWebhooks(t, moved)
	if sample, err := moved.CoreV1().ConfigMaps("default").Get(t.Context(), "sample", metav1.GetOptions{}); err != nil || sample.Data["edit"] != "mine" {
		t.Errorf("the edit is lost: %v, %v", sample, err)
	}
	dev.interrupt()
}
