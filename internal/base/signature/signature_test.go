package signature

import "testing"

// The signatures are those of the Standard Webhooks library for Python.
func TestASecretWithoutThePrefixIsSignedAsItselfAndAsTheStandardReadsIt(t *testing.T) {
	for secret, want := range map[string]string{
		"whsec_c2lnbmluZyBrZXk=": "v1,h8cEhC+ARU5b2eHVcD541/8Ka7HYVtqMMg5kOpRQEcw=",
		"c2lnbmluZyBrZXk=":       "v1,Ovam01EB3v6z/Gn2XT7Pveex+lJYXk/FvKY5xLmyBJE= v1,h8cEhC+ARU5b2eHVcD541/8Ka7HYVtqMMg5kOpRQEcw=",
		"c2lnbmluZyBrZXk":        "v1,KTYz6sL8DUAcTQChLcR969rxnluEHwAAA//+W/5SKkU= v1,h8cEhC+ARU5b2eHVcD541/8Ka7HYVtqMMg5kOpRQEcw=",
		"my-own-secrets":         "v1,vJjYJMtEntoUQ6xB8JmBM8V0nHo+vjowyIGsjetVwFU= v1,l4W2wPh951EwKJxyNDzYgsPrTl4mIYJeoylw5tMKqqA=",
		"short":                  "v1,cW1RDInqq2gNBS8D9YOIFPnbrmAZgXDSZMAaH1ZARt4=", // which no library can read
	} {
		if got, err := Sign(secret, "id", "1700000000", []byte("{}")); err != nil || got != want {
			t.Errorf("%s: got %s, %v, want %s", secret, got, err, want)
		}
	}
}
