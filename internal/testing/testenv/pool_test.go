//go:build unix

package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/vane/vane/internal/testing/testapi"
)

func clientOf(t *testing.T, s *server) *kubernetes.Clientset {
	config, err := s.config()
	Must(t, err)
	return kubernetes.NewForConfigOrDie(config)
}

func TestResetUndoesWhatAPackageLeaves(t *testing.T) {
	s, ctx, create := serverFor(t), t.Context(), metav1.CreateOptions{}
	client := clientOf(t, s)
	namespace, crd := Namespace(t), testapi.CRD()
	InstallCRD(t, crd)
	widgets := "/apis/" + crd.Spec.Group + "/v1/namespaces/default/widgets"
	Must(t, client.RESTClient().Post().AbsPath(widgets).SetHeader("Content-Type", "application/json").
		Body([]byte(`{"apiVersion": "`+crd.Spec.Group+`/v1", "kind": "Widget", "metadata": {"name": "held", "finalizers": ["a.b/c"]}}`)).Do(ctx).Error())
	_, labelErr := client.CoreV1().Namespaces().Patch(ctx, "default", types.MergePatchType, []byte(`{"metadata": {"labels": {"left": "over"}}}`), metav1.PatchOptions{})
	deleteErr := client.RbacV1().ClusterRoles().Delete(ctx, "view", metav1.DeleteOptions{})
	_, bindErr := client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "ada"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "ada"}},
	}, create)
	_, hookErr := client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "refuses-all"},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "refuses.example.com", SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "default", Name: "absent"}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{"*"},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
		}},
	}, create)
	Must(t, errors.Join(labelErr, deleteErr, bindErr, hookErr))
	write := func() error {
		_, err := client.CoreV1().Secrets("default").Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	Eventually(t, "the webhook to refuse", func() bool { return write() != nil })

	Must(t, s.reset())

	Must(t, write())
	if _, err := client.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the namespace: got %v, want NotFound", err)
	}
	if got, err := client.CoreV1().Namespaces().Get(ctx, "default", metav1.GetOptions{}); err != nil || got.Labels["left"] != "" {
		t.Errorf("the default namespace has the labels %v (%v)", got.Labels, err)
	}
	if _, err := client.RbacV1().ClusterRoles().Get(ctx, "view", metav1.GetOptions{}); err != nil {
		t.Error(err)
	}
	if _, err := kubernetes.NewForConfigOrDie(User(t, "ada")).CoreV1().Secrets("").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a former administrator got %v, want Forbidden", err)
	}
	if err := client.RESTClient().Get().AbsPath(widgets).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		t.Errorf("the custom kind: got %v, want NotFound", err)
	}
	InstallCRD(t, crd)
	if err := client.RESTClient().Get().AbsPath(widgets, "held").Do(ctx).Error(); !apierrors.IsNotFound(err) {
		t.Errorf("the custom object came back with its CRD: got %v, want NotFound", err)
	}
	stored, err := s.Etcd.objects()
	Must(t, err)
	for key := range stored {
		if strings.Contains(key, "webhookconfigurations") {
			t.Errorf("%s is left", key)
		}
	}
}

func TestAPoolLendsEachServerToOneAtATimeAndEndsWithItsOwner(t *testing.T) {
	SkipIfShort(t)
	from, err := findPrograms()
	Must(t, err)
	temp := t.TempDir()
	defer func(before []string) { initialEnviron = before }(initialEnviron)
	initialEnviron = append(os.Environ(), "TMPDIR="+temp)
	owner := exec.Command("cat")
	_, err = owner.StdinPipe()
	Must(t, errors.Join(err, owner.Start()))
	p := pool{Dir: filepath.Join(temp, "pool"), Owner: owner.Process.Pid}

	first, lock, err := p.borrow(from)
	Must(t, err)
	client := clientOf(t, first)
	_, err = client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "left"}}, metav1.CreateOptions{})
	Must(t, err)
	// With programs that don't exist, a borrower fails if it needs another server.
	absent := programs{APIServer: filepath.Join(temp, "absent"), Etcd: filepath.Join(temp, "absent")}
	if _, _, err := p.borrow(absent); err == nil || !strings.Contains(err.Error(), absent.Etcd) {
		t.Errorf("while the server was lent: got %v, want a failure to start another", err)
	}

	Must(t, lock.Close())
	second, lock, err := p.borrow(absent)
	Must(t, err)
	defer lock.Close()
	if _, err := clientOf(t, second).CoreV1().Namespaces().Get(t.Context(), "left", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the first borrower's namespace: got %v, want NotFound", err)
	}

	Must(t, owner.Process.Kill())
	_ = owner.Wait()
	Eventually(t, "the server and all files to go", func() bool {
		left, _ := fs.Glob(os.DirFS(temp), "*")
		_, err := client.ServerVersion()
		return len(left) == 0 && errors.Is(err, syscall.ECONNREFUSED)
	})
}

func TestGoTestProvidesAPool(t *testing.T) {
	if _, found := poolOfThisRun(); !found {
		t.Error("found no pool, so each package starts a server: has go test changed where it puts its binaries?")
	}
}

func TestAServerThatHasDiedIsReplaced(t *testing.T) {
	p := pool{Dir: t.TempDir(), Owner: os.Getpid()}
	dead, err := json.Marshal(server{Etcd: etcd(fmt.Sprint("http://127.0.0.1:", FreePort()))})
	Must(t, errors.Join(err, os.WriteFile(filepath.Join(p.Dir, "0.json"), dead, 0o600)))

	absent := filepath.Join(p.Dir, "absent")
	if _, _, err := p.borrow(programs{APIServer: absent, Etcd: absent}); err == nil || !strings.Contains(err.Error(), absent) {
		t.Errorf("got %v, want an attempt to start another", err)
	}
}

// An orphan's new parent is a process such as init, which never ends.
func TestAPoolKeepsItsOwnerAfterThatIsKilled(t *testing.T) {
	const childVariable = "VANE_TEST_ORPHAN"
	if os.Getenv(childVariable) != "" {
		shell := os.Getppid()
		Must(t, syscall.Kill(shell, syscall.SIGKILL))
		Eventually(t, "a new parent", func() bool { return os.Getppid() != shell })
		p, _ := poolOfThisRun()
		fmt.Println("the owner is", p.Owner, "now")
		return
	}
	shell := exec.Command("/bin/sh", "-c", `"$@"; true`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
	shell.Env = append(os.Environ(), childVariable+"=1")
	output, _ := shell.CombinedOutput() // it reports the kill
	if want := fmt.Sprintln("the owner is", shell.Process.Pid, "now"); !strings.Contains(string(output), want) {
		t.Errorf("got %q, want %q", output, want)
	}
}
