package admission

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
)

// MultiValidatingHandler calls handlers in order until one rejects the request.
// Warnings and audit annotations of all that were called are kept.
func MultiValidatingHandler(handlers ...Handler) Handler {
	return HandlerFunc(func(ctx context.Context, req Request) Response {
		combined, _ := callInOrder(ctx, req, handlers)
		return combined
	})
}

// MultiMutatingHandler is MultiValidatingHandler, and joins the handlers' patches.
// Each handler sees the original object, so their patches must not overlap.
func MultiMutatingHandler(handlers ...Handler) Handler {
	return HandlerFunc(func(ctx context.Context, req Request) Response {
		combined, each := callInOrder(ctx, req, handlers)
		var joined []json.RawMessage
		for i, response := range each {
			operations, err := encodedOperations(req, response)
			if err != nil {
				return Errored(http.StatusInternalServerError, fmt.Errorf("handler %d: %w", i+1, err))
			}
			joined = append(joined, operations...)
		}
		if len(joined) == 0 {
			return combined
		}
		patch, err := json.Marshal(joined)
		if err != nil {
			return Errored(http.StatusInternalServerError, fmt.Errorf("joining the patches: %w", err))
		}
		combined.Patch, combined.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
		return combined
	})
}

// callInOrder returns the joint verdict and, if it is to allow, each handler's response.
func callInOrder(ctx context.Context, req Request, handlers []Handler) (Response, []Response) {
	combined := Allowed("")
	var each []Response
	for _, handler := range handlers {
		response := handler.Handle(ctx, req)
		combined.Warnings = append(combined.Warnings, response.Warnings...)
		if combined.AuditAnnotations == nil {
			combined.AuditAnnotations = maps.Clone(response.AuditAnnotations)
		} else {
			maps.Copy(combined.AuditAnnotations, response.AuditAnnotations)
		}
		if !response.Allowed {
			combined.Allowed, combined.Result = false, response.Result
			return combined, nil
		}
		each = append(each, response)
	}
	return combined, each
}

// encodedOperations returns the patch of a response, whichever field holds it.
func encodedOperations(req Request, response Response) ([]json.RawMessage, error) {
	if err := response.Complete(req); err != nil || len(response.Patch) == 0 {
		return nil, err
	}
	if *response.PatchType != admissionv1.PatchTypeJSONPatch {
		return nil, fmt.Errorf("a patch of type %q can't be joined with others", *response.PatchType)
	}
	var operations []json.RawMessage
	if err := json.Unmarshal(response.Patch, &operations); err != nil {
		return nil, fmt.Errorf("its patch is not a JSON patch: %w", err)
	}
	return operations, nil
}
