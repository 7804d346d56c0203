package browser

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
)

func startTour(t *testing.T) (url string) {
	binary := filepath.Join(t.TempDir(), "tour")
	build := exec.Command("go", "build", "-o", binary, "./examples/tour")
	build.Dir, build.Stderr = "../..", os.Stderr
	must(t, build.Run())

	tour := exec.Command(binary, "--stay")
	tour.Env, tour.Stderr = append(os.Environ(), "VANE_INSPECT=:0", "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT=4m"), os.Stderr
	output, err := tour.StdoutPipe()
	must(t, errors.Join(err, tour.Start()))
	t.Cleanup(func() { must(t, errors.Join(tour.Process.Signal(os.Interrupt), tour.Wait())) })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if url, ok := strings.CutPrefix(lines.Text(), "The inspector is at "); ok {
			return url
		}
	}
	t.Fatal("the tour printed no address")
	return ""
}

func TestTheToursFaultsAreOneClickAway(t *testing.T) {
	b := open(t, startTour(t))
	b.sees("Hot loop Each reconcile rewrites data.lastSync", "docs Failing", "TrackReads Deployment", "TrackReads ConfigMap")
	b.looksRight("tour-overview")

	b.click("/sync-state")
	b.sees("Vane is slowing it down", "echo of this ConfigMap by tour via For data.lastSync", "Wrote update this ConfigMap")
	b.looksRight("tour-loop")

	b.click("Overview")
	b.click("/docs")
	b.sees("Failed", "Why retry", "/docs: it exists, and is not a child")
	b.looksRight("tour-failure")

	b.click("website")
	b.sees("A controller of Website", "Queue depth", "Latency", "/shop OK")
	b.looksRight("tour-controller")

	b.click("/hello")
	b.sees("update of ConfigMap hello-pages by tour via TrackReads", `data["index.html"]`, "delete of Service")
	b.click("hello-pages")
	b.sees("Filtered out by predicate 1 of stamper")
	b.looksRight("tour-filtered")

	b.click("Cache")
	b.sees("Deployment apps/v1 Synced")
	b.looksRight("tour-cache")
}

func TestAnEmptyOperatorSaysSo(t *testing.T) {
	o := startOperator(t, ctrl.Options{LeaderElection: true, LeaderElectionID: "empty"})
	b := open(t, o.url)
	b.sees("No controller is running", "/empty This replica", "Live")
	b.looksRight("empty-overview")
	b.click("Objects")
	b.sees("No reconciled object was found")
	b.looksRight("empty-objects")
	b.click("Cache")
	b.sees("Nothing is cached")
	b.looksRight("empty-cache")
	do(b, chromedp.Navigate(o.url+"/#/controller?name=nobody"))
	b.sees("Not found", `no controller named "nobody" is running`)
	do(b, chromedp.Navigate(o.url+"/#/objects?state=asleep"))
	b.sees("This page can't be shown", `not "asleep"`)
}

func TestNamesAndErrorsStayText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)><b id=made>`
	o := startOperator(t, ctrl.Options{})
	must(t, ctrl.NewControllerManagedBy(o).Named("markup").
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: types.NamespacedName{Name: markup + "&#?" + strings.Repeat("w", 200)}}}
		})).
		Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, reconcile.TerminalError(errors.New(markup))
		})))
	b := open(t, o.url)
	b.sees("markup OK")
	must(t, o.GetClient().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: "c"}, Immutable: new(true)}, client.FieldOwner(markup)))

	b.sees(markup+"&#?www", "terminal error: "+markup)
	b.looksRight("markup-overview")
	b.click("www")
	b.sees("Failed, with no retry", "by "+markup+" via Watches", "Error terminal error: "+markup)
	b.looksRight("markup-timeline")
	if made := evaluate[int](b, `document.querySelectorAll("main img, #made").length`); made > 0 {
		t.Errorf("%d elements were made from text", made)
	}
}

func TestTenThousandObjectsMakeShortPages(t *testing.T) {
	o := startOperator(t, ctrl.Options{})
	must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
		if strings.HasSuffix(req.Name, "13") {
			return ctrl.Result{}, errors.New("reaching the tenant's database: connection refused")
		}
		return ctrl.Result{}, nil
	})))
	var creators errgroup.Group
	creators.SetLimit(16)
	for i := range 10_000 {
		creators.Go(func() error {
			return o.GetClient().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: fmt.Sprintf("tenant-%04d", i)}})
		})
	}
	must(t, creators.Wait())

	b := open(t, o.url)
	short := func(name string) {
		t.Helper()
		if elements := evaluate[int](b, `document.querySelectorAll("*").length`); elements > 2000 {
			t.Errorf("%s has %d elements", name, elements)
		}
		b.looksRight(name)
	}
	b.sees("Failing 100 ", "Cached objects 10,000")
	short("large-overview")
	b.click("configmap")
	b.sees("The first 50 of 10,000")
	short("large-controller")
	b.click("Failing100")
	b.sees("The first 50 of 100.")

	do(b, chromedp.SendKeys(chromedp.CSS("#search"), "tenant-7777"))
	b.sees("Matching “tenant-7777”")
	b.click("/tenant-7777")
	b.sees("ConfigMap tenant-7777", "Succeeded")
}
