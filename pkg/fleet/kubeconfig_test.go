package fleet

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/vane/vane/internal/testing/testenv"
)

// Every value in these tests that an error must not quote has the word "hush". Nothing is sent to this server.
const plainKubeconfig = `apiVersion: v1
kind: Config
clusters:
- name: hush-cluster
  cluster:
    server: https://hush.invalid:6443
contexts:
- name: hush-context
  context: {cluster: hush-cluster, user: hush-user}
current-context: hush-context
users:
- name: hush-user
  user:
    token: hush-token
`

func edited(old, replacement string) string {
	return strings.Replace(plainKubeconfig, old, replacement, 1)
}

func withUser(fields ...string) string {
	return edited("token: hush-token", strings.Join(fields, "\n    "))
}

func withCluster(fields ...string) string {
	return edited("6443", strings.Join(append([]string{"6443"}, fields...), "\n    "))
}

func withServer(server string) string { return edited("https://hush.invalid:6443", server) }

func encoded(text []byte) string { return base64.StdEncoding.EncodeToString(text) }

// comparableConfig returns config without its functions, and the address of its proxy.
func comparableConfig(config *rest.Config) (_ rest.Config, proxy string) {
	plain := *config
	if plain.Proxy != nil {
		u, _ := plain.Proxy(nil)
		proxy = u.String()
	}
	plain.Proxy, plain.WrapTransport = nil, nil
	return plain, proxy
}

func expectSameAsKubectl(t *testing.T, text, clean string) {
	t.Helper()
	ours, err := readKubeconfig([]byte(text))
	testenv.Must(t, err)
	theirs, err := clientcmd.RESTConfigFromKubeConfig([]byte(clean))
	testenv.Must(t, err)
	got, gotProxy := comparableConfig(ours)
	want, wantProxy := comparableConfig(theirs)
	if !reflect.DeepEqual(got, want) || gotProxy != wantProxy {
		t.Errorf("got %#v through %q\nwant %#v through %q", got, gotProxy, want, wantProxy)
	}
}

func TestAllowedFieldsMeanWhatTheyDoToKubectl(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("hush.invalid", nil, nil)
	testenv.Must(t, err)
	for name, text := range map[string]string{
		"certificate":   withUser("client-certificate-data: "+encoded(certificate), "client-key-data: "+encoded(key)),
		"password":      withUser("username: a", `password: "*a &b"`),
		"impersonation": withUser("token: t", "as: a", "as-uid: u", "as-groups: [g]", "as-user-extra: {scopes: [s]}"),
		"authority":     withCluster("certificate-authority-data: "+encoded(certificate), "tls-server-name: other.invalid"),
		"insecure":      withCluster("insecure-skip-tls-verify: true", "disable-compression: true"),
		"proxy":         withCluster("proxy-url: socks5://a:b@proxy.invalid:1080"),
		"path":          withServer("https://hush.invalid/k8s/clusters/c-1"),
		"two contexts":  edited("contexts:\n", "contexts:\n- {name: other, context: {cluster: none, user: none}}\n"),
	} {
		t.Run(name, func(t *testing.T) { expectSameAsKubectl(t, text, text) })
	}
}

func TestAKubeconfigAsPeopleSaveItGivesTheSameConfig(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(plainKubeconfig))
	testenv.Must(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("# * \r\n" + plainKubeconfig)
	testenv.Must(t, err)
	for name, text := range map[string]string{
		"BOM":                "\uFEFF" + plainKubeconfig,
		"CRLF":               strings.ReplaceAll(plainKubeconfig, "\n", "\r\n"),
		"UTF-16":             wide,
		"JSON":               string(asJSON),
		"JSON with BOM":      "\uFEFF" + strings.ReplaceAll(string(asJSON), ",", ",\r\n\t"),
		"marker and comment": "---\n# *.invalid\n" + plainKubeconfig + "---\n",
		"token as a block":   withUser("token: |", "  hush-token"),
		"token with CRLF":    withUser(`token: "hush-token\r\n"`),
		"padded server":      withServer(`"https://hush.invalid:6443\n"`),
		"no current-context": edited("current-context: hush-context\n", ""),
		"no kind":            edited("apiVersion: v1\nkind: Config\n", ""),
		"empty fields":       withUser("token: hush-token", "exec: null", `tokenFile: ""`),
		"another spelling":   withUser("token: hush-token", "Exec: {command: hush}", "tokenfile: /hush"), // unknown to kubectl too
	} {
		t.Run(name, func(t *testing.T) { expectSameAsKubectl(t, text, plainKubeconfig) })
	}
}

// refusedKubeconfigs have what their error must say.
var refusedKubeconfigs = []struct{ text, cause string }{
	{withUser("exec: {command: hush, apiVersion: client.authentication.k8s.io/v1}"), "exec would run a program"},
	{withUser("token: hush", "exec: {}"), "exec would run a program"},
	{withUser("token: hush", `"\x65xec": {command: hush}`), "exec would run a program"},
	{withUser("token: hush", "<<: {exec: {command: hush}}"), "exec would run a program"},
	{plainKubeconfig + "- {name: unused, user: {exec: {command: hush}}}\n", "exec would run a program"},
	{withUser("auth-provider: {name: oidc, config: {idp-certificate-authority: /hush}}"), "auth-provider"},
	{withUser("token: hush", "tokenFile: /hush"), "tokenFile names a local file"},
	{withUser("token: hush", "client-certificate: /hush"), "client-certificate names a local file"},
	{withUser("token: hush", "client-key: /hush"), "client-key names a local file"},
	{withCluster("certificate-authority: /hush"), "certificate-authority names a local file"},

	{withServer(`""`), "its server must"},
	{withServer("hush.invalid:6443"), "its server must"},
	{withServer("http://hush.invalid"), "its server must"},
	{withServer("unix:///hush"), "its server must"},
	{withServer("https://:6443"), "its server must"},
	{withServer("https://a:hush@hush.invalid"), "its server must"},
	{withServer("https://hush.invalid/?token=hush"), "its server must"},
	{withServer("https://hush.invalid:hush"), "its server must"},
	{withCluster("proxy-url: file:///hush"), "proxy-url"},
	{withCluster("proxy-url: http://a:hush@:80"), "proxy-url"},

	{"# hush\n", "no contexts"},
	{edited("current-context: hush-context", "current-context: hush"), "current-context must name"},
	{edited("current-context: hush-context", "- {name: hush}"), "current-context must name"},
	{edited("cluster: hush-cluster", "cluster: hush"), "one of its clusters"},
	{edited("user: hush-user", "user: hush"), "one of its users"},
	{plainKubeconfig + "- {name: hush-user, user: {token: hush}}\n", "one of its users"},
	{withUser(), "has no token"},
	{withUser(`token: "hush\nhush"`), "line break"},
	{withUser("client-certificate-data: DATA+OMITTED", "client-key-data: DATA+OMITTED"), "--raw"},
	{withUser("client-key-data: " + encoded([]byte("-----BEGIN hush-----\n-----END hush-----\n"))), "not a certificate and its key"},
	{withCluster("certificate-authority-data: hush"), "no certificate in PEM form"},
	{withCluster("certificate-authority-data: -----BEGIN hush"), "is not base64"},

	{encoded([]byte(plainKubeconfig)), "base64 once too often"},
	{withUser("token: [hush]"), "users.user.token must be of type string"},
	{withUser(`token: "hush`), "not valid YAML or JSON: line"},
	{edited("    token", "\ttoken"), "line 14"},
	{withUser("token: !!int hush"), "not valid YAML"},
	{withUser("[hush]: hush"), "not valid YAML"},
	{withUser("~: hush"), "not valid YAML"},
	{"# h\xfcsh\n" + plainKubeconfig, "UTF-8"},
	{withUser("token: *hush"), "alias"},
	{withUser("token: &hush hush", "as: *hush"), "alias"},
}

func TestARefusalNamesTheCauseAndQuotesNothing(t *testing.T) {
	for _, c := range refusedKubeconfigs {
		_, err := readKubeconfig([]byte(c.text))
		if err == nil || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q, for\n%s", err, c.cause, c.text)
		}
	}
}

func TestAKubeconfigCannotBeLargeOrStandForALargeOne(t *testing.T) {
	padded := plainKubeconfig + strings.Repeat("#", maxKubeconfigSize-len(plainKubeconfig))
	expectSameAsKubectl(t, padded, plainKubeconfig)
	nested := plainKubeconfig + "l0: &l0 [a]\n"
	for i := range 30 {
		nested += fmt.Sprintf("l%d: &l%[1]d [*l%d, *l%[2]d]\n", i+1, i)
	}
	// The parser's own guard counts nodes, and lets this one become 90 MB.
	long := plainKubeconfig + "a: &a " + strings.Repeat("a", 100_000) + "\nb: [" + strings.Repeat("*a,", 900) + "]\n"
	for text, cause := range map[string]string{padded + "#": "the limit is 524288", nested: "not allowed", long: "not allowed"} {
		if _, err := readKubeconfig([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q, for %d bytes", err, cause, len(text))
		}
	}
}

// A field that client-go adds is ignored until someone has decided on it.
func TestEachFieldOfAClusterAndAUserIsAllowedOrRefused(t *testing.T) {
	decided := strings.Fields(`Server TLSServerName InsecureSkipTLSVerify CertificateAuthorityData ProxyURL DisableCompression
		ClientCertificateData ClientKeyData Token Username Password Impersonate ImpersonateUID ImpersonateGroups ImpersonateUserExtra
		CertificateAuthority ClientCertificate ClientKey TokenFile AuthProvider Exec Extensions`)
	for _, of := range []reflect.Type{reflect.TypeFor[clientcmdv1.Cluster](), reflect.TypeFor[clientcmdv1.AuthInfo]()} {
		for field := range of.Fields() {
			if !slices.Contains(decided, field.Name) {
				t.Errorf("readKubeconfig must copy or refuse %s.%s", of.Name(), field.Name)
			}
		}
	}
}

func TestAServerCannotRedirectToPlainHTTP(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer plain.Close()
	server := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	config, err := readKubeconfig([]byte(withServer(server.URL + "\n    insecure-skip-tls-verify: true")))
	testenv.Must(t, err)
	c, err := rest.HTTPClientFor(config)
	testenv.Must(t, err)
	response, err := c.Get(server.URL)
	if err == nil {
		_ = response.Body.Close()
	}
	if err == nil || !strings.Contains(err.Error(), "only by https") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func FuzzReadKubeconfig(f *testing.F) {
	f.Add(plainKubeconfig)
	f.Add(withCluster("proxy-url: http://hush.invalid"))
	for _, c := range refusedKubeconfigs {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := readKubeconfig([]byte(text))
		if err != nil {
			if strings.Contains(err.Error(), "hush") {
				t.Errorf("the error quotes the kubeconfig: %v", err)
			}
			return
		}
		if config.ExecProvider != nil || config.AuthProvider != nil || config.BearerTokenFile+config.CAFile+config.CertFile+config.KeyFile != "" {
			t.Errorf("the config has a program or a file: %#v", config)
		}
		if server, _, err := rest.DefaultServerUrlFor(config); err != nil || server.Scheme != "https" || server.Hostname() == "" {
			t.Errorf("client-go takes %q for %v, %v", config.Host, server, err)
		}
	})
}
