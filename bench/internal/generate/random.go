package generate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Source draws the random parts of objects. It is not safe for concurrent use.
type Source struct{ *rand.Rand }

// NewSource returns a source that depends on its two arguments alone.
func NewSource(seed, stream uint64) Source {
	return Source{rand.New(rand.NewPCG(seed, stream))}
}

var words = strings.Fields(`
	account alert analytics archive asset audit auth backup badge balance batch billing blob booking broker
	budget cache calendar campaign card cart catalog channel chat checkout claim cluster comment compute config
	consent contact content contract coupon courier credit customer dashboard delivery deploy device digest
	discount dispatch document driver edge email engine event exchange export feature feed filter fleet forecast
	fraud gateway geo graph history identity image import inbox index ingest insight inventory invoice journal
	ledger license listing locale login loyalty media member message metric model monitor notify offer order
	partner payment payout permit photo pipeline plan policy portal preview pricing profile promo proxy query
	queue quota rank rating receipt refund region registry relay render replay report review reward risk router
	rule schedule schema score search segment session shipment signal snapshot stock storage stream supply
	survey sync tax tenant ticket token trace transfer trial upload usage vault vendor video wallet warehouse`)

func pick[T any](s Source, from ...T) T { return from[s.IntN(len(from))] }

func (s Source) word() string { return pick(s, words...) }

func (s Source) chance(p float64) bool { return s.Float64() < p }

// about draws from a log-normal distribution, which has the long tail that the
// sizes of real workloads have.
func (s Source) about(median float64, lowest, highest int) int {
	return min(max(int(math.Round(median*math.Exp(0.9*s.NormFloat64()))), lowest), highest)
}

func (s Source) text(alphabet string, n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = alphabet[s.IntN(len(alphabet))]
	}
	return string(b)
}

func (s Source) hex(n int) string { return s.text("0123456789abcdef", n) }

// suffix uses the alphabet of Kubernetes' generated names.
func (s Source) suffix(n int) string { return s.text("bcdfghjklmnpqrstvwxz2456789", n) }

func (s Source) uid() types.UID {
	return types.UID(fmt.Sprintf("%s-%s-4%s-%s%s-%s", s.hex(8), s.hex(4), s.hex(3), s.text("89ab", 1), s.hex(3), s.hex(12)))
}

func (s Source) ip() string {
	return fmt.Sprintf("10.%d.%d.%d", 64+s.IntN(64), s.IntN(256), 1+s.IntN(254))
}

func (s Source) version() string {
	return fmt.Sprintf("v%d.%d.%d", s.IntN(5), s.IntN(40), s.IntN(20))
}

// birth returns a moment within one quarter of a year.
func (s Source) birth() metav1.Time {
	return s.after(metav1.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC), 90*24*time.Hour)
}

func (s Source) after(t metav1.Time, within time.Duration) metav1.Time {
	return metav1.NewTime(t.Add(time.Duration(1+s.Int64N(int64(within/time.Second))) * time.Second))
}
