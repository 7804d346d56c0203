package webhook

import (
	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vane/vane/pkg/webhook/admission"
)

// Names of package admission, so that a simple webhook needs one import.
type (
	Admission         = admission.Webhook
	AdmissionDecoder  = admission.Decoder
	AdmissionHandler  = admission.Handler
	AdmissionRequest  = admission.Request
	AdmissionResponse = admission.Response
)

// JSONPatchOp is one operation of a JSON patch.
type JSONPatchOp = jsonpatch.Operation

// CustomDefaulter is a defaulter of any object.
//
// Deprecated: use admission.Defaulter with the object's own type.
type CustomDefaulter = admission.Defaulter[runtime.Object]

// CustomValidator is a validator of any object.
//
// Deprecated: use admission.Validator with the object's own type.
type CustomValidator = admission.Validator[runtime.Object]

// The responses of package admission.
var (
	Allowed = admission.Allowed
	Denied  = admission.Denied
	Patched = admission.Patched
	Errored = admission.Errored
)
