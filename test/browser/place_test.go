package browser

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/handler"
	"github.com/vane/vane/pkg/reconcile"
)

// heightOf returns how far below the window's top a link is.
func (b *browser) heightOf(link string) float64 {
	b.t.Helper()
	b.until("the page has the link "+link, control(link))
	return evaluate[float64](b, control(link)+".getBoundingClientRect().top")
}

// scrollTo brings a link that is far down to the middle of the window, and returns a check that it is still there.
func (b *browser) scrollTo(link string) (stillThere func(when string)) {
	b.t.Helper()
	b.heightOf(link)
	do(b, chromedp.Evaluate[bool](`new Promise(done => {
		addEventListener("scrollend", () => done(true), { once: true });
		`+control(link)+`.scrollIntoView({ block: "center" });
	})`, chromedp.EvalAwaitPromise))
	if y := evaluate[float64](b, "scrollY"); y < 300 {
		b.t.Fatalf("%s is only %.0f pixels down", link, y)
	}
	want := b.heightOf(link)
	return func(when string) {
		b.t.Helper()
		if got := b.heightOf(link); math.Abs(got-want) > 2 {
			b.t.Errorf("%s, %s is at %.0f, and not at %.0f", when, link, got, want)
		}
	}
}

// travel runs a method of the browser's history, and waits for a page's title.
func (b *browser) travel(method, title string) {
	b.t.Helper()
	evaluate[bool](b, "history."+method+"(); true")
	b.until("the page is "+title, fmt.Sprintf("document.title.startsWith(%q)", title))
}

func TestALinkOpensAtTheTopAndBackFindsTheOldPlace(t *testing.T) {
	o := startOperator(t, ctrl.Options{})
	ran := make(chan struct{}, 100)
	// Each Secret wakes 30 keys, so that the list and all timelines are long.
	must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) (keys []ctrl.Request) {
			for i := range 30 {
				keys = append(keys, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: o.namespace, Name: fmt.Sprintf("site-%02d", i)}})
			}
			return keys
		})).
		Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
			if req.Name == "site-29" {
				ran <- struct{}{}
			}
			return ctrl.Result{}, nil
		})))
	secrets := 0
	addSecrets := func(n int) {
		for range n {
			must(t, o.GetClient().Create(t.Context(), &corev1.Secret{ObjectMeta: o.named(fmt.Sprintf("login-%02d", secrets))}))
			secrets++
			<-ran
		}
	}
	b := open(t, o.url)
	b.sees("configmap OK")
	addSecrets(30)
	// Some browsers don't keep the place by themselves when entries come in above it.
	const noAnchoring = `document.documentElement.style.overflowAnchor = "none"`
	atTop := func(page string) {
		t.Helper()
		b.until("the page is "+page, fmt.Sprintf("document.title.startsWith(%q)", page))
		if y := evaluate[float64](b, "scrollY"); y != 0 {
			t.Errorf("%s opened %.0f pixels down", page, y)
		}
	}

	b.click("Objects")
	for _, width := range []int64{wide, narrow} {
		do(b, chromedp.EmulateViewport(width, 800))
		evaluate[string](b, noAnchoring)
		inList := b.scrollTo("/site-20")
		b.click("/site-20")
		atTop("ConfigMap site-20")

		inTimeline := b.scrollTo("login-08")
		addSecrets(2)
		b.sees(fmt.Sprint("login-", secrets-1))
		inTimeline("after an update")
		b.click("login-08")
		atTop("Secret login-08")
		inNext := b.scrollTo("site-10")

		addSecrets(2)
		b.travel("back", "ConfigMap site-20")
		inTimeline("back at a timeline that has grown")
		b.travel("forward", "Secret login-08")
		inNext("forward")
		do(b, chromedp.Reload())
		inNext("after a reload")
		b.travel("back", "ConfigMap site-20")
		inTimeline("back after a reload")
		b.travel("back", "Objects")
		inList("back at the list")
		evaluate[bool](b, "scrollTo(0, 0); true")
	}
}

func TestAnUpdateKeepsTheFocusAndTheSelection(t *testing.T) {
	o := startOperator(t, ctrl.Options{})
	var failing atomic.Value
	failing.Store("a")
	must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).Complete(reconcile.Func(func(_ context.Context, req ctrl.Request) (ctrl.Result, error) {
		if req.Name == failing.Load() {
			return ctrl.Result{}, reconcile.TerminalError(errors.New("no disk"))
		}
		return ctrl.Result{}, nil
	})))
	o.create(t, "a", "b", "c")
	b := open(t, o.url)
	b.click("Objects")
	b.sees("/a Failing", "/c OK")

	// The selection ends in the time of the last run, which changes each second.
	evaluate[bool](b, `{
		const link = `+control("/c")+`;
		link.focus();
		getSelection().setBaseAndExtent(link.lastChild, 0, link.closest("tr").lastChild.firstChild, 2);
	} true`)
	kept := func(when string) {
		t.Helper()
		if !evaluate[bool](b, "document.activeElement === "+control("/c")) {
			t.Errorf("%s, the link has lost the focus", when)
		}
		if !evaluate[bool](b, `/^c\s[^]*\s(ju|\d.)$/.test(getSelection())`) {
			t.Errorf("%s, the selection is %q", when, evaluate[string](b, "String(getSelection())"))
		}
	}
	kept("at first")
	lastRun := control("/c") + `.closest("tr").lastChild.textContent`
	b.until("the time changes", fmt.Sprintf("%s !== %q", lastRun, evaluate[string](b, lastRun)))
	kept("after an update")

	failing.Store("c")
	for _, name := range []string{"a", "c"} {
		must(t, o.GetClient().Update(t.Context(), &corev1.ConfigMap{ObjectMeta: o.named(name), Data: map[string]string{"edited": "yes"}}))
	}
	b.sees("/a OK", "/c Failing")
	kept("after its row has moved up")
}
