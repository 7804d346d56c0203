package migrate

import (
	"fmt"
	"go/version"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	golangImage = regexp.MustCompile(`(?:^|/)(?:golang|go-toolset):v?(1\.\d+(?:\.\d+)?)`)
	// goCommand matches what may compile the module in the current directory.
	goCommand = regexp.MustCompile(`\bgo\s+(?:-C\s+\S+\s+)?(mod\s+download|build|install|test|run|vet)\b|(?:^|[;&|]\s*|=\S*\s+)make\b|build\S*\.sh\b`)
	// foreignBuild matches the commands that compile a module from elsewhere.
	foreignBuild = regexp.MustCompile(`\bgo\s+(install|run)\s[^;&|]*@|\b(git\s+clone|go\s+mod\s+init)\b.*`)
	changeDir    = regexp.MustCompile(`(?:\bcd|\s-C)\s+([^\s;&|\]]+)`)
	// bindMount matches a mount whose type is bind, which is also the default.
	bindMount = regexp.MustCompile(`--mount=(\S*type=bind|(target|dst|src|source)=[^\s,]*(,(target|dst|src|source|rw)[^\s,]*)*\s)`)
	// hereDocument captures the word that ends it.
	hereDocument = regexp.MustCompile(`\s<<-?["']?([A-Za-z_]\w*)`)
	// jsonMarks makes ["go", "build"] read like a shell's command.
	jsonMarks = strings.NewReplacer(`["`, "", `",`, " ", `"`, "")
)

func isDockerfile(path string) bool {
	parts := strings.Split(strings.ToLower(filepath.Base(path)), ".")
	return (slices.Contains(parts, "dockerfile") || slices.Contains(parts, "containerfile")) && parts[len(parts)-1] != "dockerignore"
}

// instruction is one step of a Dockerfile.
type instruction struct {
	line int // of its start, from 1
	// parts are its lines, and document those of its here-document.
	parts, document []string
}

func instructions(text string) []*instruction {
	var (
		all         []*instruction
		current     *instruction
		continued   bool
		documentEnd string
	)
	for i, line := range strings.Split(text, "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case !continued && line == documentEnd:
			documentEnd = ""
		case !continued && documentEnd != "":
			current.document = append(current.document, line)
		default:
			if !continued {
				current = &instruction{line: i + 1}
				all = append(all, current)
			}
			line, continued = strings.CutSuffix(line, `\`)
			current.parts = append(current.parts, line)
			if match := hereDocument.FindStringSubmatch(" " + line); match != nil {
				documentEnd = match[1]
			}
		}
	}
	return all
}

// imageNeeds is what an image must provide to build a module. It is zero for
// one that the migration leaves alone.
type imageNeeds struct {
	goBefore, goAfter string
	// goMod is its go.mod as a build from the top of the tree would name it.
	goMod string
	// checkout is the directory that replaces Vane, or "". A relative one starts
	// from the build context.
	checkout string
	vendored bool
}

// imageNeeds returns the needs of each module in a build context, by its
// directory there.
func (t *tree) imageNeeds(context string) map[string]imageNeeds {
	all := map[string]imageNeeds{}
	for _, mod := range t.modules {
		if !within(context, mod.dir) {
			continue
		}
		var needs imageNeeds
		if mod.after != nil {
			needs = imageNeeds{goBefore: goVersion(mod.before.Go), goAfter: goVersion(mod.after.Go), goMod: t.rel(mod.goModPath()), vendored: vendored(mod.dir)}
			if replace := replacement(mod.after, vaneModule); replace != nil && replace.New.Version == "" {
				if needs.checkout = replace.New.Path; !filepath.IsAbs(needs.checkout) {
					needs.checkout = path.Join(relativeTo(context, mod.dir), needs.checkout)
				}
			}
		}
		all[relativeTo(context, mod.dir)] = needs
	}
	return all
}

// stage is what a build stage has at one of its steps.
type stage struct {
	image     string
	imageLine int
	workDir   string
	// copied are the parts of the build context that it holds.
	copied []string
	// lacksCheckout is whether an earlier step was blamed for that.
	lacksCheckout bool
}

// checkDockerfile returns the reasons, each led by its line number, why the
// migration keeps a Dockerfile from building one of the modules in its context.
func checkDockerfile(dockerfile []byte, modules map[string]imageNeeds) []string {
	text, _ := plainText(dockerfile)
	var (
		reasons []string
		args    = map[string]string{}
		named   = map[string]*stage{}
		current = &stage{}
	)
	fetchesToolchain := strings.Contains(string(text), "GOTOOLCHAIN=auto")
	for _, step := range instructions(string(text)) {
		written := strings.Join(step.parts, " ")
		fields := slices.DeleteFunc(strings.Fields(written), func(field string) bool { return strings.HasPrefix(field, "--") })
		if len(fields) < 2 {
			continue
		}
		switch operands := fields[1:]; strings.ToUpper(fields[0]) {
		case "ARG":
			for _, operand := range operands {
				if name, value, ok := strings.Cut(operand, "="); ok {
					args[name] = expand(strings.Trim(value, `"'`), args)
				}
			}
		case "FROM":
			current = &stage{image: expand(operands[0], args), imageLine: step.line}
			if base, ok := named[current.image]; ok {
				*current = *base
			} else if fetchesToolchain {
				current.image = ""
			}
			if len(operands) == 3 {
				named[operands[2]] = current
			}
		case "WORKDIR":
			current.workDir = expand(operands[0], args)
		case "COPY", "ADD":
			if !strings.Contains(written, "--from=") {
				current.copied = slices.Concat(current.copied, operands[:len(operands)-1])
			}
		case "RUN":
			if bindMount.MatchString(written) {
				current.copied = slices.Concat(current.copied, []string{"."})
			}
			script := strings.Join(slices.Concat([]string{strings.Join(operands, " ")}, step.document), "; ")
			reasons = append(reasons, current.run(step.line, jsonMarks.Replace(script), modules)...)
		}
	}
	return reasons
}

// run returns the reasons why a command, which worked before, now fails.
func (s *stage) run(line int, script string, modules map[string]imageNeeds) (reasons []string) {
	command := goCommand.FindStringSubmatch(foreignBuild.ReplaceAllString(script, ""))
	needs, found := s.moduleBuilt(script, modules)
	if command == nil || !found || tooOld(s.image, needs.goBefore) {
		return nil
	}
	if tooOld(s.image, needs.goAfter) {
		reasons = append(reasons, fmt.Sprintf("%d: %s is older than Go %s, which go.mod needs. Use a newer image.", s.imageLine, s.image, needs.goAfter))
		s.image = "" // blamed once
	}
	fromVendor := needs.vendored && !strings.HasPrefix(command[1], "mod")
	if needs.checkout != "" && !fromVendor && !s.lacksCheckout && !copies(s.copied, needs.checkout) {
		s.lacksCheckout = true
		reasons = append(reasons, fmt.Sprintf("%d: go.mod replaces Vane with %s, which is not in the image at this step.\n"+
			"Run `go mod vendor`, copy vendor/ in (see .dockerignore too) and drop `go mod download`, or require a published version.", line, needs.checkout))
	}
	return reasons
}

// moduleBuilt picks, of the modules that the stage holds, the one in whose
// directory the script runs. Failing that, it is the top one, or the only one.
func (s *stage) moduleBuilt(script string, modules map[string]imageNeeds) (imageNeeds, bool) {
	workDir := s.workDir
	if match := changeDir.FindStringSubmatch(script); match != nil {
		workDir = match[1]
	}
	var held []string
	built := "."
	for dir, needs := range modules {
		if !copies(s.copied, path.Join(dir, "go.mod")) && !copies(s.copied, needs.goMod) {
			continue
		}
		held = append(held, dir)
		if strings.HasSuffix("/"+path.Clean(workDir), "/"+dir) && (built == "." || len(dir) > len(built)) {
			built = dir
		}
	}
	if len(held) == 1 {
		built = held[0]
	}
	return modules[built], slices.Contains(held, built)
}

// expand substitutes build arguments, also in the form ${NAME:-default}.
func expand(s string, args map[string]string) string {
	return os.Expand(s, func(reference string) string {
		name, fallback, _ := strings.Cut(reference, ":-")
		if args[name] == "" {
			return fallback
		}
		return args[name]
	})
}

// tooOld reports whether image is known to hold a Go before needed. A tag with
// no patch number stands for the newest patch release.
func tooOld(image, needed string) bool {
	match := golangImage.FindStringSubmatch(image)
	if match == nil {
		return false
	}
	have, want := "go"+match[1], "go"+needed
	if have == version.Lang(have) {
		want = version.Lang(want)
	}
	return version.Compare(have, want) < 0
}

// copies reports whether one of the sources of a COPY holds name, or a part of it.
func copies(sources []string, name string) bool {
	return filepath.IsLocal(name) && slices.ContainsFunc(sources, func(source string) bool {
		source = path.Clean(strings.Trim(source, `[]",`))
		matches, _ := path.Match(source, name) // a malformed pattern matches nothing
		return matches || within(source, name) || within(name, source)
	})
}
