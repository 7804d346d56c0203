package setup

import (
	"runtime"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig returns the content of a file with one context of that name. The namespace may be empty.
func Kubeconfig(c *rest.Config, name, namespace string) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server: c.Host, TLSServerName: c.ServerName, InsecureSkipTLSVerify: c.Insecure,
			CertificateAuthority: c.CAFile, CertificateAuthorityData: c.CAData,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificate: c.CertFile, ClientCertificateData: c.CertData, ClientKey: c.KeyFile, ClientKeyData: c.KeyData,
			Token: c.BearerToken, TokenFile: c.BearerTokenFile, Username: c.Username, Password: c.Password,
			AuthProvider: c.AuthProvider, Exec: c.ExecProvider,
			Impersonate: c.Impersonate.UserName, ImpersonateUID: c.Impersonate.UID,
			ImpersonateGroups: c.Impersonate.Groups, ImpersonateUserExtra: c.Impersonate.Extra,
		}},
	})
}

// Export returns the command that sets a variable, such as KUBECONFIG, in this system's usual shell.
func Export(name, value string) string {
	if runtime.GOOS == "windows" {
		return "$env:" + name + " = '" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	return "export " + name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}
