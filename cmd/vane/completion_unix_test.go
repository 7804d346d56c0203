//go:build unix

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vane/vane/internal/testing/testenv"
)

// checkCompletion presses Tab at the end of line, as the shells' scripts do.
func checkCompletion(t *testing.T, kubeconfig, line, want string, directive cobra.ShellCompDirective) {
	t.Helper()
	out, err := vane(t, kubeconfig, append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(line, " ")...)...).Output()
	want = strings.TrimSpace(fmt.Sprintf("%s :%d", want, directive))
	if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != want {
		t.Errorf("vane %s<Tab>: got %q (%v), want %q", line, got, err, want)
	}
}

func TestCompletionOffersFilesOnlyWhereTheyFit(t *testing.T) {
	for line, c := range map[string]struct {
		want      string
		directive cobra.ShellCompDirective
	}{
		"w":                   {"watch why", cobra.ShellCompDirectiveNoFileComp},
		"migrate --d":         {"--dry-run", cobra.ShellCompDirectiveNoFileComp},
		"dev --apply ":        {"yaml yml json", cobra.ShellCompDirectiveFilterFileExt},
		"dev -- go run ":      {"", cobra.ShellCompDirectiveDefault},
		"migrate ":            {"", cobra.ShellCompDirectiveFilterDirs},
		"migrate . ":          {"", cobra.ShellCompDirectiveNoFileComp},
		"migrate --local ":    {"", cobra.ShellCompDirectiveFilterDirs},
		"migrate --version ":  {"", cobra.ShellCompDirectiveNoFileComp},
		"watch --kubeconfig ": {"", cobra.ShellCompDirectiveDefault},
		"watch --client-key ": {"", cobra.ShellCompDirectiveDefault},
		"watch --token ":      {"", cobra.ShellCompDirectiveNoFileComp},
		"watch -o ":           {"json text", cobra.ShellCompDirectiveNoFileComp},
		"watch ":              {"", cobra.ShellCompDirectiveNoFileComp},
		"why --output=j":      {"json", cobra.ShellCompDirectiveNoFileComp},
	} {
		checkCompletion(t, os.DevNull, line, c.want, c.directive)
	}
}

func TestCompletionAsksTheCluster(t *testing.T) {
	ns := testenv.Namespace(t)
	createConfigMap(t, ns, "pages", "shop")
	createConfigMap(t, ns, "theme", "shop")
	for _, name := range []string{"plain", "p$(id)", "p\tq"} {
		role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if _, err := kubernetes.NewForConfigOrDie(testenv.Config(t)).RbacV1().Roles(ns).Create(t.Context(), role, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	kubeconfig := watchKubeconfig(t, ns)
	for line, want := range map[string]string{
		"watch dep":                "deployments",
		"watch po,sec":             "po,secrets",
		"watch deployments.":       "deployments.apps",
		"watch binding":            "", // it can't be watched
		"watch cm/":                "cm/pages cm/theme",
		"watch po,cm/t":            "po,cm/theme",
		"watch -n kube-public cm/": "",
		"watch -A cm/th":           "cm/theme",
		"watch roles/":             "roles/plain",
		"watch gadgets/":           "",
		"watch --as nobody cm/":    "",
		"watch -n " + ns[:20]:      ns,
		"watch --context sy":       "system",
	} {
		checkCompletion(t, kubeconfig, line, want, cobra.ShellCompDirectiveNoFileComp)
	}
}

func TestCompletionAsksTheInspector(t *testing.T) {
	why := "why --inspector " + serveInspector(t) + " "
	for line, want := range map[string]string{
		"":                "site/web",
		"site/w":          "site/web",
		"pod/":            "",
		"-n north ":       "",
		"site/web ":       "",
		"site/web -n ":    "east west",
		"site/other -n ":  "",
		"--inspector 80 ": "",
	} {
		checkCompletion(t, os.DevNull, why+line, want, cobra.ShellCompDirectiveNoFileComp)
	}
}

func TestCompletionPrintsAScriptForEachShell(t *testing.T) {
	for shell, registration := range map[string]string{
		"bash": "-F __start_vane vane", "zsh": "#compdef vane", "fish": "complete -c vane", "powershell": "-CommandName 'vane'",
	} {
		if script, err := vane(t, os.DevNull, "completion", shell).Output(); err != nil || !strings.Contains(string(script), registration) {
			t.Errorf("%s: got %v, and a script without %q", shell, err, registration)
		}
	}
}
