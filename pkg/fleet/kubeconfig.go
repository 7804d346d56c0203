package fleet

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// maxKubeconfigSize leaves room for a bundle of all public certificate authorities.
const maxKubeconfigSize = 512 << 10

// readKubeconfig makes a config from a kubeconfig that anyone may have written. The result has
// only the fields that are copied here, so it runs no program and reads no file. clientcmd's
// loader is of no use for that: even its validation opens files.
//
// The errors are logged, and so quote nothing of data.
func readKubeconfig(data []byte) (*rest.Config, error) {
	file, err := decodeKubeconfig(data)
	if err != nil {
		return nil, err
	}
	if err := checkSelfContained(file); err != nil {
		return nil, err
	}
	cluster, user, err := currentEntries(file)
	if err != nil {
		return nil, err
	}
	config := &rest.Config{
		Host:               strings.TrimSpace(cluster.Server),
		DisableCompression: cluster.DisableCompression,
		WrapTransport:      func(next http.RoundTripper) http.RoundTripper { return httpsOnly{next} },
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, Insecure: cluster.InsecureSkipTLSVerify, CAData: cluster.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
		BearerToken: strings.TrimSpace(user.Token), Username: user.Username, Password: user.Password,
		Impersonate: rest.ImpersonationConfig{
			UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
		},
	}
	if server := parseURL(config.Host, "https"); server == nil || server.User != nil || strings.ContainsAny(config.Host, "?#") {
		return nil, errors.New("its server must have the form https://host[:port][/path]")
	}
	if text := strings.TrimSpace(cluster.ProxyURL); text != "" {
		proxy := parseURL(text, "http", "https", "socks5")
		if proxy == nil {
			return nil, errors.New("its proxy-url must be http://, https:// or socks5://, and a host")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	if err := checkCredentials(config); err != nil {
		return nil, err
	}
	return config, nil
}

func decodeKubeconfig(data []byte) (*clientcmdv1.Config, error) {
	if len(data) > maxKubeconfigSize {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), maxKubeconfigSize)
	}
	// Aliases let a short text stand for gigabytes. To YAML, "@" is like "*" in a string or a comment,
	// and an error where "*" would begin an alias. So a text that parses with that change has none.
	if bytes.Contains(data, []byte("*")) {
		if _, err := yaml.YAMLToJSON(bytes.ReplaceAll(data, []byte("*"), []byte("@"))); err != nil {
			return nil, fmt.Errorf("it has a YAML alias, such as *name, which is not allowed, or %w", syntaxError(err))
		}
	}
	asJSON, err := yaml.YAMLToJSON(data)
	if err != nil {
		return nil, syntaxError(err)
	}
	var file clientcmdv1.Config
	err = kubejson.Unmarshal(asJSON, &file)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return nil, fmt.Errorf("its field %s must be of type %s", mismatch.Field, mismatch.Type)
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return nil, errors.New("its certificate-authority-data, client-certificate-data or client-key-data is not base64")
	}
	if err != nil {
		return nil, errors.New("it is not a YAML or JSON object; was it encoded as base64 once too often?")
	}
	return &file, nil
}

// syntaxError keeps the text of the errors that name a line, which is fixed. The parser's others may quote its input.
func syntaxError(err error) error {
	if where, ok := strings.CutPrefix(err.Error(), "yaml: line "); ok {
		return errors.New("it is not valid YAML or JSON: line " + where)
	}
	return errors.New("it is not valid YAML or JSON, in UTF-8 or in UTF-16 with a byte order mark")
}

// checkSelfContained refuses a file that refers to anything on this machine, also in an entry that is not used.
func checkSelfContained(file *clientcmdv1.Config) error {
	const remedy = "which is not allowed: give a token, or the certificates and the key in the fields that end in -data"
	for _, entry := range file.Clusters {
		if entry.Cluster.CertificateAuthority != "" {
			return errors.New("its certificate-authority names a local file, " + remedy)
		}
	}
	for _, entry := range file.AuthInfos {
		switch user := entry.AuthInfo; {
		case user.Exec != nil:
			return errors.New("its exec would run a program, " + remedy)
		case user.AuthProvider != nil:
			return errors.New("its auth-provider would run a plugin, " + remedy)
		case user.TokenFile != "":
			return errors.New("its tokenFile names a local file, " + remedy)
		case user.ClientCertificate != "":
			return errors.New("its client-certificate names a local file, " + remedy)
		case user.ClientKey != "":
			return errors.New("its client-key names a local file, " + remedy)
		}
	}
	return nil
}

// currentEntries returns the cluster and the user of the current context, or of the only one.
func currentEntries(file *clientcmdv1.Config) (*clientcmdv1.Cluster, *clientcmdv1.AuthInfo, error) {
	contexts := only(file.Contexts, func(c clientcmdv1.NamedContext) bool {
		return file.CurrentContext == "" || c.Name == file.CurrentContext
	})
	switch {
	case len(file.Contexts) == 0:
		return nil, nil, errors.New("it has no contexts")
	case len(contexts) != 1:
		return nil, nil, errors.New("its current-context must name exactly one of its contexts")
	}
	current := contexts[0].Context
	clusters := only(file.Clusters, func(c clientcmdv1.NamedCluster) bool { return c.Name == current.Cluster })
	users := only(file.AuthInfos, func(u clientcmdv1.NamedAuthInfo) bool { return u.Name == current.AuthInfo })
	switch {
	case len(clusters) != 1:
		return nil, nil, errors.New("its context must name exactly one of its clusters")
	case len(users) != 1:
		return nil, nil, errors.New("its context must name exactly one of its users")
	}
	return &clusters[0].Cluster, &users[0].AuthInfo, nil
}

func only[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(entry T) bool { return !wanted(entry) })
}

// parseURL returns nil unless text has one of the schemes, and a host. Without one, Go would dial this machine.
func parseURL(text string, schemes ...string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" {
		return nil
	}
	return u
}

// checkCredentials finds what would otherwise replace working credentials, and then fail each request.
func checkCredentials(config *rest.Config) error {
	const hint = "; kubectl config view prints it only with --raw"
	if len(config.CAData) > 0 && !x509.NewCertPool().AppendCertsFromPEM(config.CAData) {
		return errors.New("its certificate-authority-data has no certificate in PEM form" + hint)
	}
	if len(config.CertData) > 0 || len(config.KeyData) > 0 {
		if _, err := tls.X509KeyPair(config.CertData, config.KeyData); err != nil {
			return errors.New("its client-certificate-data and client-key-data are not a certificate and its key, in PEM form" + hint)
		}
	}
	switch {
	case strings.ContainsFunc(config.BearerToken, unicode.IsControl):
		return errors.New("its token has a line break or another control character")
	case config.BearerToken == "" && config.Username == "" && len(config.CertData) == 0:
		return errors.New("its user has no token, client-certificate-data or username")
	}
	return nil
}

// httpsOnly keeps a server from redirecting us to a plain HTTP service, which may trust all that comes from this machine.
type httpsOnly struct{ next http.RoundTripper }

func (h httpsOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" {
		return nil, refuse(req, errors.New("a cluster that comes from a Secret is reached only by https"))
	}
	return h.next.RoundTrip(req)
}

func (h httpsOnly) WrappedRoundTripper() http.RoundTripper { return h.next }
