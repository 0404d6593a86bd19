package run

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/record"
)

// Verification is what was found out about a record.
type Verification struct {
	// Signer is nil unless a signature was found good, and Record is nil if one was found bad.
	Signer *record.Signer
	Record *record.Record
	// Problems keep it from being verified. Differences are those that another release may account for.
	Problems, Differences []string
}

// Verify checks that a record is consistent and, given allowed signers, that one of them signed it.
func Verify(path, signersPath, identity string) (*Verification, error) {
	// One reading serves the signature and the content, so that they are of the same bytes.
	data, err := userfile.Read(path, 64)
	if err != nil {
		return nil, fmt.Errorf("read the record %s: %w", path, err)
	}
	rec, decodeErr := record.Decode(data)
	v := &Verification{}
	if signersPath != "" {
		signers, err := loadSigners(signersPath)
		if err != nil {
			return nil, fmt.Errorf("read the allowed signers %s: %w", signersPath, err)
		}
		switch signature, err := userfile.Read(record.SignaturePath(path), 1); {
		case errors.Is(err, fs.ErrNotExist):
			v.Problems = []string{"it is not signed: there is no " + record.SignaturePath(path)}
		case err != nil:
			return nil, fmt.Errorf("read the signature %s: %w", record.SignaturePath(path), err)
		default:
			signer, err := signers.Verify(data, signature, identity, time.Now())
			if err != nil {
				v.Problems = []string{err.Error()}
				return v, nil
			}
			v.Signer = &signer
		}
	}
	if decodeErr != nil {
		return nil, fmt.Errorf("read the record %s: %w", path, decodeErr)
	}
	if rec.Kind != record.KindRun && rec.Kind != record.KindInspect && !IsOutsideCatalogue(rec) {
		return nil, fmt.Errorf("verify %s: its kind is %.40q, and this sandcheck verifies only run, inspect, score, supervise and drill", path, rec.Kind)
	}
	v.Record, v.Problems, v.Differences = rec, append(v.Problems, rec.Contradictions()...), differencesFromRelease(rec)
	if rec.Tool.Version == version.String() && (rec.Tool.Catalogue == check.Digest() || rec.Kind == record.KindScore) {
		v.Problems, v.Differences = append(v.Problems, v.Differences...), nil
	}
	return v, nil
}

// IsOutsideCatalogue reports whether a record is of a kind that need not have a result for each check.
func IsOutsideCatalogue(rec *record.Record) bool {
	return rec.Kind == record.KindSupervise || rec.Kind == record.KindDrill || rec.Kind == record.KindScore
}

func loadSigners(path string) (*record.Signers, error) {
	data, err := userfile.Read(path, 16)
	if err != nil {
		return nil, err
	}
	return record.ParseSigners(data)
}
