package raw

import "github.com/vane/vane/internal/encoding/jsonscan"

// jsonMember returns a cursor at the value of a member of the object in data.
func jsonMember(data []byte, name string) (jsonscan.Cursor, bool) {
	c := jsonscan.At(data)
	for c.Expect('{'); c.More('}'); c.Value() {
		if string(c.Key()) == name {
			return c, !c.Failed()
		}
	}
	return c, false
}

func scanJSONMeta(object []byte, meta *Meta) bool {
	c, found := jsonMember(object, "metadata")
	if !found {
		return false
	}
	for c.Expect('{'); c.More('}'); {
		key := c.Key()
		if c.Null() {
			continue
		}
		switch string(key) {
		case "name":
			meta.Name = c.Text()
		case "generateName":
			meta.GenerateName = c.Text()
		case "namespace":
			meta.Namespace = c.Text()
		case "uid":
			meta.UID = c.Text()
		case "resourceVersion":
			meta.ResourceVersion = c.Text()
		case "deletionTimestamp":
			meta.Terminating = len(c.Text()) > 0
		case "deletionGracePeriodSeconds":
			meta.HasGrace = string(c.Value()) != "0"
		case "labels":
			for c.Expect('{'); c.More('}'); {
				label := Label{Key: c.Key()}
				if !c.Null() {
					label.Value = c.Text()
				}
				meta.Labels = append(meta.Labels, label)
			}
		case "annotations":
			for c.Expect('{'); c.More('}'); {
				// Values can be long, and are left escaped.
				if key, value := c.Key(), c.Value(); len(value) > 2 {
					meta.noteAnnotation(key, value[1:len(value)-1])
				}
			}
		case "ownerReferences":
			for c.Expect('['); c.More(']'); {
				scanJSONOwner(&c, meta)
			}
		case "finalizers":
			for c.Expect('['); c.More(']'); c.Value() {
				meta.HasFinalizers = true
			}
		default:
			c.Value()
		}
	}
	return !c.Failed()
}

func scanJSONOwner(c *jsonscan.Cursor, meta *Meta) {
	var uid []byte
	controller := false
	for c.Expect('{'); c.More('}'); {
		switch string(c.Key()) {
		case "uid":
			uid = c.Text()
		case "controller":
			controller = string(c.Value()) == "true"
		default:
			c.Value()
		}
	}
	if controller {
		meta.Controller = uid
	}
}
