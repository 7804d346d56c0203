package controlplane

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// A step is what a build is doing, and how far it has come.
type step struct {
	Name  string `json:"name"`
	Done  int    `json:"done"`
	Total int    `json:"total"` // 0 if there is nothing to count
}

func (s step) String() string {
	if s.Total == 0 {
		return s.Name
	}
	return fmt.Sprintf("%s: %d of %d (%d%%)", s.Name, s.Done, s.Total, 100*s.Done/s.Total)
}

// stepFile is where a build keeps its step, for the processes that wait for it.
const stepFile = "step.v1.json"

// save gives up in silence, since a build is worth more than its progress.
func (s step) save(path string) {
	data, _ := json.Marshal(s)
	_ = os.WriteFile(path, data, 0o644)
}

// loadStep fails before the first step, and while one is being saved.
func loadStep(path string) (s step, ok bool) {
	data, err := os.ReadFile(path)
	ok = err == nil && json.Unmarshal(data, &s) == nil
	return s, ok
}

// logPeriod is how often a log gets a line while one step goes on.
const logPeriod = 30 * time.Second

// A display shows steps: on a terminal in one line that is written over, and
// elsewhere in occasional lines. It is for one goroutine.
type display struct {
	to io.Writer
	// columns is the terminal's present width, or 0 if to is not a terminal.
	columns func() int
	began   time.Time

	open       string // the terminal's unfinished line
	loggedName string
	loggedAt   time.Time
}

func newDisplay(to io.Writer) *display {
	return &display{to: to, began: time.Now(), columns: func() int {
		file, ok := to.(*os.File)
		if !ok || os.Getenv("TERM") == "dumb" {
			return 0
		}
		columns, _, err := term.GetSize(int(file.Fd()))
		if err != nil {
			return 0
		}
		return columns
	}}
}

func (d *display) show(s step) {
	line := fmt.Sprintf("vane: [%s] %s", d.elapsed(), s)
	if columns := d.columns(); columns > 0 {
		// A line that wrapped could not be written over. Spaces erase, because
		// not every Windows console knows the escape code.
		line = fmt.Sprintf("%-*s", len(d.open), line)
		if line = line[:min(len(line), columns-1)]; line != d.open {
			fmt.Fprint(d.to, "\r", line)
			d.open = line
		}
	} else if s.Name != d.loggedName || time.Since(d.loggedAt) >= logPeriod {
		fmt.Fprintln(d.to, line)
		d.loggedName, d.loggedAt = s.Name, time.Now()
	}
}

// say writes a line that stays.
func (d *display) say(message string) {
	d.erase()
	fmt.Fprintln(d.to, "vane:", message)
}

// erase leaves the cursor at the start of an empty line.
func (d *display) erase() {
	if d.open != "" {
		fmt.Fprintf(d.to, "\r%*s\r", min(len(d.open)+len("^C"), max(d.columns()-1, 0)), "")
		d.open = ""
	}
}

func (d *display) elapsed() time.Duration { return time.Since(d.began).Round(time.Second) }
