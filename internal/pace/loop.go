package pace

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/vane/vane/internal/fielddiff"
	"github.com/vane/vane/internal/run"
)

const (
	// After suspectRuns runs in a chain, events are compared field by field. After
	// loopRounds more that rewrite the same field, the chain is a loop.
	suspectRuns = 4
	loopRounds  = 16

	firstLoopDelay = 100 * time.Millisecond
	maxLoopDelay   = 5 * time.Second

	// usualAfter is how often someone must have answered before that is expected.
	usualAfter = 2
	// maxRemembered bounds the paths, and the answerers, kept for one object.
	maxRemembered = 1024

	// uncachedField stands for a change that the cached form of an object doesn't show.
	uncachedField = "(a field that is not cached)"
	// revisionAnnotation is the one thing outside status that the Deployment
	// controller writes when it answers a new spec.
	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// chain is a series of quick runs of one key, each woken by the one before.
// A nil chain never suspects anything.
type chain struct {
	runs int

	// round counts the runs that were seen to change something, and roundRun is
	// the latest. Runs between them, which only look, don't break a streak.
	round, roundRun int
	objects         map[types.UID]*rewritten
	longest         int // of the streaks that are still going

	// reported outlives a reset, so that a loop that is interrupted is reported once.
	reported map[types.UID]bool
}

// rewritten is an object that the chain has changed.
type rewritten struct {
	paths     map[string]fielddiff.Path // all that we have changed
	streaks   map[string]streak         // by pattern
	movesSpec bool                      // our writes raise its generation

	answers   map[answerer]int
	contested bool
	rival     string
}

// streak says that a field changed in so many rounds in a row, up to lastRound.
type streak struct{ length, lastRound int }

type answerer struct {
	manager string
	undoes  bool
}

// relation is what someone else's update has to do with a chain.
type relation int

const (
	unrelated relation = iota
	possibleAnswer
	usualAnswer
)

func (c *chain) suspect() bool { return c != nil && c.runs >= suspectRuns }
func (c *chain) looping() bool { return c != nil && c.longest >= loopRounds }

func (c *chain) extend() {
	if c != nil {
		c.runs++
	}
}

func (c *chain) reset() {
	if c != nil {
		*c = chain{reported: c.reported}
	}
}

func (c *chain) forget(uid types.UID) {
	if c != nil {
		delete(c.objects, uid)
		delete(c.reported, uid)
	}
}

// delay is the least time from one run of the chain to the next.
func (c *chain) delay() time.Duration {
	if !c.looping() {
		return 0
	}
	const enoughDoublings = 10
	return min(firstLoopDelay<<min(c.longest-loopRounds, enoughDoublings), maxLoopDelay)
}

// rewrote notes that w made u, and returns the loop if this is what reveals one.
func (c *chain) rewrote(w *ownWrite, u *update) *run.Loop {
	if w.run > c.roundRun {
		c.round, c.roundRun = c.round+1, w.run
	}
	wasLooping, d := c.looping(), u.diff()
	obj := c.object(w.UID)
	obj.movesSpec = obj.movesSpec || d.NewGeneration
	if obj.learn(d.Paths) && !wasLooping {
		// A run that changes something for the first time is getting somewhere.
		for _, other := range c.objects {
			clear(other.streaks)
		}
	}
	for _, path := range d.Paths {
		obj.prolong(path.Pattern(), c.round)
	}
	if len(d.Paths) == 0 {
		obj.prolong(uncachedField, c.round)
	}
	c.measure()

	if wasLooping || !c.looping() || c.reported[w.UID] {
		return nil
	}
	if c.reported == nil {
		c.reported = map[types.UID]bool{}
	}
	c.reported[w.UID] = true
	return &run.Loop{Kind: w.Kind, Object: w.Key, Paths: obj.restless(), Contested: obj.contested, Rival: obj.rival}
}

func (c *chain) object(uid types.UID) *rewritten {
	if c.objects == nil {
		c.objects = map[types.UID]*rewritten{}
	}
	if c.objects[uid] == nil {
		c.objects[uid] = &rewritten{paths: map[string]fielddiff.Path{}, streaks: map[string]streak{}, answers: map[answerer]int{}}
	}
	return c.objects[uid]
}

// measure drops the streaks that have ended. Those of the round before are kept,
// since the echoes of the current one may not all have arrived.
func (c *chain) measure() {
	c.longest = 0
	for _, obj := range c.objects {
		maps.DeleteFunc(obj.streaks, func(_ string, s streak) bool { return s.lastRound < c.round-1 })
		for _, s := range obj.streaks {
			c.longest = max(c.longest, s.length)
		}
	}
}

// answered places someone else's update of an object that the key has written.
// It is an answer if it changes fields that we change, or only reports status
// after we changed the spec.
func (c *chain) answered(u *update) relation {
	obj := c.objects[u.New.UID()]
	if obj == nil {
		return possibleAnswer // we haven't yet seen what our own writes change
	}
	d := u.diff()
	undoes := slices.ContainsFunc(d.Paths, obj.overlaps)
	reports := obj.movesSpec && !d.NewGeneration && !slices.ContainsFunc(d.Paths, func(p fielddiff.Path) bool {
		return !p.Under("status") && !p.Under("metadata", "annotations", revisionAnnotation)
	})
	if !undoes && !reports {
		return unrelated
	}
	who := answerer{manager: d.Manager(), undoes: undoes}
	if obj.answers[who] > 0 || len(obj.answers) < maxRemembered {
		obj.answers[who]++
	}
	if obj.answers[who] <= usualAfter {
		return possibleAnswer
	}
	if undoes {
		obj.contested, obj.rival = true, who.manager
	}
	return usualAnswer
}

// learn remembers paths, and reports whether one of them is new.
func (r *rewritten) learn(paths []fielddiff.Path) bool {
	known := len(r.paths)
	for _, path := range paths {
		if len(r.paths) < maxRemembered {
			r.paths[path.String()] = path
		}
	}
	return len(r.paths) > known
}

func (r *rewritten) overlaps(path fielddiff.Path) bool {
	for _, ours := range r.paths {
		if ours.Overlaps(path) {
			return true
		}
	}
	return false
}

func (r *rewritten) prolong(pattern string, round int) {
	switch s := r.streaks[pattern]; s.lastRound {
	case round:
	case round - 1:
		r.streaks[pattern] = streak{s.length + 1, round}
	default:
		r.streaks[pattern] = streak{1, round}
	}
}

// restless returns the fields that changed in most rounds of the loop.
func (r *rewritten) restless() []string {
	var patterns []string
	for pattern, s := range r.streaks {
		if s.length > loopRounds/2 {
			patterns = append(patterns, pattern)
		}
	}
	slices.Sort(patterns)
	return patterns
}
