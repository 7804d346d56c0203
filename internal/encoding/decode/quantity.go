package decode

import "k8s.io/apimachinery/pkg/api/resource"

// quantities remembers parsed quantities. A cluster uses few, and parsing is slow.
type quantities [256]struct {
	text   string
	parsed resource.Quantity
}

func (d *decoder) parseQuantity(text []byte, into *resource.Quantity) bool {
	var hash uint8
	for _, c := range text {
		hash = hash*37 + c
	}
	entry := &d.quantities[hash]
	if entry.text != string(text) || len(text) == 0 {
		own := string(text)
		parsed, err := resource.ParseQuantity(own)
		if err != nil {
			return false
		}
		entry.text, entry.parsed = own, parsed
	}
	*into = entry.parsed.DeepCopy()
	return true
}
