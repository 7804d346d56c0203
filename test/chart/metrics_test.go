package chart

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scraper is the account in the sites' namespace that the release lets read its metrics.
const scraper = "prometheus"

// The metrics server's certificate is self-signed.
var scraping = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}

// newAccount creates a service account in the sites' namespace, and returns a token of it.
func (c *cluster) newAccount(t *testing.T, name string) string {
	must(t, c.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: sites, Name: name}}))
	return c.token(t, sites, name)
}

// scrape asks the Service's port for a replica's metrics. The status is 0 if nothing answers.
func (c *cluster) scrape(t *testing.T, r *replica, scheme, token string) (status int, body string) {
	var service corev1.Service
	c.get(t, &service)
	for _, port := range service.Spec.Ports {
		if port.Name != "metrics" {
			continue
		}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, scheme+"://"+r.address(port.TargetPort)+"/metrics", nil)
		must(t, err)
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := scraping.Do(req)
		if err != nil {
			return 0, ""
		}
		text, err := io.ReadAll(resp.Body)
		must(t, resp.Body.Close())
		must(t, err)
		return resp.StatusCode, string(text)
	}
	t.Fatal("the Service has no port for metrics")
	return 0, ""
}

func (c *cluster) metrics(t *testing.T, r *replica) string {
	_, body := c.scrape(t, r, "https", c.scraperToken)
	return body
}

func (c *cluster) guardMetrics(t *testing.T) {
	stranger := c.newAccount(t, "stranger")
	for _, r := range c.replicas {
		for name, tc := range map[string]struct {
			scheme, token string
			want          int
		}{
			"plain HTTP":      {"http", "", http.StatusBadRequest},
			"no token":        {"https", "", http.StatusUnauthorized},
			"a made-up token": {"https", "made-up", http.StatusUnauthorized},
			"another account": {"https", stranger, http.StatusForbidden},
			"the scraper":     {"https", c.scraperToken, http.StatusOK},
		} {
			status, body := c.scrape(t, r, tc.scheme, tc.token)
			if status != tc.want || strings.Contains(body, "go_goroutines") != (tc.want == http.StatusOK) {
				t.Errorf("%s: want the status %d, got %d: %.80q", name, tc.want, status, body)
			}
		}
	}
}
