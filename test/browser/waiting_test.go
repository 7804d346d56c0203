package browser

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/workqueue"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/controller"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
)

// setConfigMap creates or edits one, as a user would.
func (o *operator) setConfigMap(t *testing.T, name, value string) {
	t.Helper()
	must(t, o.GetClient().Apply(t.Context(), corev1ac.ConfigMap(name, o.namespace).WithData(map[string]string{"a": value}), client.FieldOwner("kubectl")))
}

func (b *browser) opensTimeline(o *operator, kind, name string) {
	b.t.Helper()
	do(b, chromedp.Navigate(fmt.Sprintf("%s/#/object?kind=%s&namespace=%s&name=%s", o.url, kind, o.namespace, name)))
}

func TestAnObjectSaysWhatItWaitsFor(t *testing.T) {
	o := startOperator(t, ctrl.Options{})
	const long = 20 * time.Hour
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](long, long)
	crowd := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) (keys []ctrl.Request) {
		for i := range 2001 {
			keys = append(keys, ctrl.Request{NamespacedName: types.NamespacedName{Namespace: o.namespace, Name: fmt.Sprint("slow-", i)}})
		}
		return keys
	})
	must(t, ctrl.NewControllerManagedBy(o).Named("waiting").For(&corev1.ConfigMap{}).Watches(&corev1.Secret{}, crowd).
		WithOptions(controller.Options{RateLimiter: limiter}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			switch req.Name {
			case "failing":
				return ctrl.Result{}, errors.New("no disk")
			case "terminal":
				return ctrl.Result{}, reconcile.TerminalError(errors.New("no such plan"))
			case "periodic":
				return ctrl.Result{RequeueAfter: long}, nil
			case "slow-0":
				<-ctx.Done()
			}
			return ctrl.Result{}, nil
		})))
	for _, name := range []string{"failing", "terminal", "periodic", "gone"} {
		o.setConfigMap(t, name, "1")
	}
	b := open(t, o.url)
	b.click("Objects")
	b.sees("/gone OK")
	must(t, o.GetClient().Delete(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: "gone"}}))
	b.sees("Retries in 20 h", "there is no retry", "/periodic OK Scheduled Its timer runs it in 20 h", "/gone Deleted")
	b.looksRight("waiting-list")

	b.click("/failing")
	b.sees("Failing Backing off", "Retries in 20 h, at ")
	b.looksRight("waiting-retry")

	must(t, o.GetClient().Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: "crowd"}}))
	b.opensTimeline(o, "cm", "slow-2000")
	b.sees("Queued for", "create of Secret crowd", "Behind about 1,999 keys")
	o.setConfigMap(t, "failing", "2")
	b.opensTimeline(o, "cm", "failing")
	b.sees("Failing Queued", "Why update of this ConfigMap by kubectl via For data.a", "Behind about 2,000 keys. The controller has 1 worker.")
	b.seesNo("Backing off", "retry")
	b.looksRight("waiting-queued")

	o.setConfigMap(t, "slow-0", "1")
	b.opensTimeline(o, "cm", "slow-0")
	b.sees("Running Queued", "Queued again for", "As soon as this run has ended")
	b.click("waiting")
	b.click("Queued2,002")
	b.sees("The first 50 of 2,002.")
	b.looksRight("waiting-controller")
}

func TestAnObjectSaysThatItsControllerHasNotStarted(t *testing.T) {
	o := startOperator(t, ctrl.Options{})
	missing := &unstructured.Unstructured{}
	missing.SetAPIVersion("absent.example/v1")
	missing.SetKind("Gizmo")
	o.setConfigMap(t, "early", "1")
	must(t, ctrl.NewControllerManagedBy(o).Named("unstarted").For(&corev1.ConfigMap{}).Owns(missing).
		Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })))
	b := open(t, o.url)
	b.opensTimeline(o, "cm", "early")
	b.sees("Not started in controller unstarted", `no matches for kind "Gizmo"`, "Why initial list of ConfigMap", "First in line, at priority -100")
	b.looksRight("waiting-unstarted")
}

func TestAChildIsFoundAndItsOlderEntriesAreAClickAway(t *testing.T) {
	o := startOperator(t, ctrl.Options{})
	c, seen := o.GetClient(), make(chan string, 100)
	must(t, ctrl.NewControllerManagedBy(o).Named("paged").For(&corev1.Secret{}).TrackReads().
		Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
			var pages corev1.ConfigMap
			err := c.Get(ctx, client.ObjectKey{Namespace: o.namespace, Name: "pages"}, &pages)
			seen <- pages.Data["a"]
			return ctrl.Result{}, errors.Join(err, c.Apply(ctx, corev1ac.ServiceAccount("web", o.namespace), client.FieldOwner("operator")))
		})))
	o.setConfigMap(t, "pages", "0")
	must(t, c.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: "site"}}))
	for i := range 61 {
		o.setConfigMap(t, "pages", fmt.Sprint(i))
		testenv.Eventually(t, "a run for the edit", func() bool { return len(seen) > 0 && <-seen == fmt.Sprint(i) })
	}

	b := open(t, o.url)
	do(b, chromedp.SendKeys(chromedp.CSS("#search"), "sa web"))
	b.sees("Matching “sa web”", "ServiceAccount "+o.namespace+"/web")
	do(b, chromedp.Navigate(o.url+"/#/objects?q=cm/pages"))
	b.seesNo("ServiceAccount")
	b.sees("ConfigMap " + o.namespace + "/pages")
	b.looksRight("waiting-search")

	b.click("/pages")
	b.sees("The newest 50 of 60.", "No-op patch ServiceAccount web (changed nothing)")
	b.click("Older")
	b.sees("Entries 51 to 60 of 60.")
	b.seesNo("Wrote") // The run that did is not this object's.
	b.looksRight("waiting-older")
	b.click("Newest")
	b.sees("The newest 50 of 60.")
}
