//go:build unix

package docs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/test/internal/chromium"
)

var bold = regexp.MustCompile(`\*\*(.+?)\*\*`)

func TestTheTutorialAndTheDevelopmentLoopWorkAsWritten(t *testing.T) {
	r := newReader(t)
	for _, step := range r.steps("../../docs/start/tutorial.md") {
		r.follow(step)
	}
	r.checkTestsAndFormat()

	steps := r.steps("../../docs/guides/development-loop.md")
	if len(steps) != 5 {
		t.Fatalf("the guide has %d steps", len(steps))
	}
	start, readSecret, grant, findBug, addWebhook := steps[0], steps[1], steps[2], steps[3], steps[4]
	r.follow(start)

	r.write("typo.go", "package main\n\nvar _ int = \"one\"\n")
	r.await("typo.go:3:13: cannot use")
	r.await("the last version runs on")
	r.edit("sample.yaml", "-  who: world\n+  who: Ada\n")
	r.awaitCard("the old operator's work", func(card map[string]string) bool { return card["message"] == "Hello, Ada!" })
	r.edit("sample.yaml", "-  who: Ada\n+  who: world\n")
	r.must(os.Remove(filepath.Join(r.dir, "typo.go")))

	r.follow(readSecret)
	r.follow(grant)
	r.findInBrowser(findBug)
	r.follow(findBug)
	first := r.awaitCard("a card without the time", func(card map[string]string) bool { return card["signature"] != "" && card["signedAt"] == "" })
	r.edit("config/key.yaml", "-stringData: {key: first}\n+stringData: {key: second}\n")
	r.awaitCard("the new key's signature", func(card map[string]string) bool { return card["signature"] != first["signature"] })

	r.follow(addWebhook)
	r.checkTestsAndFormat()
}

func (r *reader) checkTestsAndFormat() {
	if r.enter("go test"); !strings.Contains(r.printed, "PASS\nok") || strings.Contains(r.printed, "no tests to run") {
		r.Errorf("go test printed:\n%s", r.printed)
	}
	if r.enter("gofmt -l ."); r.printed != "" {
		r.Errorf("these files are not formatted:\n%s", r.printed)
	}
}

// awaitCard returns the data of the sample's ConfigMap, once it is as wanted.
func (r *reader) awaitCard(what string, wanted func(map[string]string) bool) map[string]string {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(r.dir, ".cluster", "kubeconfig"))
	r.must(err)
	c, err := client.New(config, client.Options{})
	r.must(err)
	var card corev1.ConfigMap
	testenv.Eventually(r, what, func() bool {
		return c.Get(r.Context(), client.ObjectKey{Namespace: "default", Name: "hello"}, &card) == nil && wanted(card.Data)
	})
	return card.Data
}

// findInBrowser looks for the step's first bold words on the overview, and for the others on the sample's page.
func (r *reader) findInBrowser(step string) {
	words := bold.FindAllStringSubmatch(step, -1)
	tab := chromium.Tab(r.T)
	inTab(r, tab, chromedp.Navigate("http://"+r.inspector))
	r.awaitOnPage(tab, words[0][1])
	inTab(r, tab, chromedp.Click(chromedp.JSPath(`[...document.querySelectorAll("a")].find(a => a.textContent.endsWith("hello"))`)))
	r.awaitOnPage(tab, "Greeting default/hello")
	for _, found := range words[1:] {
		r.awaitOnPage(tab, found[1])
	}
}

func (r *reader) awaitOnPage(tab context.Context, phrase string) {
	var text string
	defer func() {
		if r.Failed() {
			r.Logf("the page says: %s", text)
		}
	}()
	testenv.Eventually(r, fmt.Sprintf("the page to say %q", phrase), func() bool {
		text = strings.Join(strings.Fields(inTab(r, tab, chromedp.Evaluate[string]("document.body.innerText"))), " ")
		return strings.Contains(text, phrase)
	})
}

func inTab[T any](r *reader, tab context.Context, action chromedp.Action[T]) T {
	result, err := chromedp.Run(tab, action)
	r.must(err)
	return result
}
