package record

import (
	"testing"
	"time"
)

func FuzzSigners(f *testing.F) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB"
	f.Add(`a@example.test,*@ci.test namespaces="sandcheck",valid-after="20260101",valid-before="202701011200Z" `+key, "")
	f.Add("# none\r\n\"a b\" cert-authority "+key, "-----BEGIN SSH SIGNATURE-----\nU1NIU0lH\n-----END SSH SIGNATURE-----\n")
	f.Fuzz(func(t *testing.T, file, signature string) {
		signers, err := ParseSigners([]byte(file))
		if err != nil {
			return
		}
		if signer, err := signers.Verify([]byte("never signed"), []byte(signature), "", time.Unix(1.8e9, 0)); err == nil {
			t.Errorf("%+v is taken for the signer", signer)
		}
	})
}
