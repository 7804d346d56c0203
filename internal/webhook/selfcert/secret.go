package selfcert

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/pki"
)

const (
	// secretType marks a Secret as ours. Unlike a label, a type can't be changed, so
	// no damage makes our Secret look foreign.
	secretType corev1.SecretType = "vane/webhook-certificates"

	// formatAnnotation has the version of the keys below and of their meaning.
	formatAnnotation = "vane/format"
	format           = 1

	bundleKey    = "ca.crt"
	signerKeyKey = "ca.key"

	// foreignKey has foreignCerts as JSON, if there are any. Losing it only prolongs an overlap.
	foreignKey = "foreign.json"
)

// errNotOurs marks a Secret that must be left alone.
var errNotOurs = errors.New("it is left as it is")

func checkOurs(secret *corev1.Secret) error {
	if secret.Type != secretType {
		return fmt.Errorf("it has type %q, so Vane didn't create it, and %w: name another Secret, or delete this one", secret.Type, errNotOurs)
	}
	if version, err := strconv.Atoi(secret.Annotations[formatAnnotation]); err == nil && version > format {
		return fmt.Errorf("it has format %d, where this version of Vane knows %d, and %w: upgrade, or delete the Secret", version, format, errNotOurs)
	}
	return nil
}

// parseBundle returns the certificates of a PEM bundle that are readable.
func parseBundle(bundle []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// decode returns the parts of a Secret's data that are usable.
func decode(data map[string][]byte) state {
	var s state
	if json.Unmarshal(data[foreignKey], &s.foreign) != nil {
		s.foreign = nil
	}
	for _, cert := range parseBundle(data[bundleKey]) {
		if !cert.IsCA {
			continue
		}
		s.trusted = append(s.trusted, cert)
		if signer, err := pki.ParseCA(pki.EncodeCerts(cert), data[signerKeyKey]); err == nil {
			s.signer = signer
		}
	}
	serving, err := pki.ParsePair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err == nil && !serving.Cert.IsCA && slices.ContainsFunc(s.trusted, func(ca *x509.Certificate) bool { return signed(serving.Cert, ca) }) {
		s.serving = serving
	}
	return s
}

// encode returns a copy of secret that holds s. What others have added stays.
func encode(secret *corev1.Secret, s state) *corev1.Secret {
	secret = secret.DeepCopy()
	secret.Type = secretType
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, formatAnnotation, strconv.Itoa(format))
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	maps.Copy(secret.Data, map[string][]byte{
		bundleKey:               s.bundle(),
		signerKeyKey:            s.signer.KeyPEM,
		corev1.TLSCertKey:       s.serving.CertPEM,
		corev1.TLSPrivateKeyKey: s.serving.KeyPEM,
	})
	delete(secret.Data, foreignKey)
	if len(s.foreign) > 0 {
		secret.Data[foreignKey], _ = json.Marshal(s.foreign) // its times are the clock's, or were read from JSON
	}
	return secret
}
