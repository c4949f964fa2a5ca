package vault

import "errors"

// sealedSecret is no payment's ID, which has no spaces.
const sealedSecret = "a sealed secret"

// SealSecret encrypts the secret of another key, which can thus outlive this one.
func (k *Key) SealSecret(secret string) ([]byte, error) {
	gcm, err := k.cipherFor(sealedSecret)
	if err != nil {
		return nil, err
	}
	return gcm.Seal(nil, nil, []byte(secret), nil), nil
}

// OpenSecret decrypts what SealSecret returned.
func (k *Key) OpenSecret(sealed []byte) (string, error) {
	gcm, err := k.cipherFor(sealedSecret)
	if err != nil {
		return "", err
	}
	secret, err := gcm.Open(nil, nil, sealed, nil)
	if err != nil {
		return "", errors.New("the stored secret does not open with its key")
	}
	return string(secret), nil
}
