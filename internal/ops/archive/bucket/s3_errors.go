package bucket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	// maxAttempts spans some seconds. A longer outage is for the caller to report, and to wait out.
	maxAttempts = 6
	// codeConflict says that another request changed the name during a conditional write.
	codeConflict = "ConditionalRequestConflict"
)

// A refusal is a fault that repeating the request does not mend.
type refusal string

func (r refusal) Error() string { return string(r) }

// retry repeats a request while its fault may pass, and explains the last.
func (s *s3) retry(ctx context.Context, request func() error) error {
	pauses := wait.Jittered(s.firstPause, 2*time.Second)
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := request()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
		case !isTransient(err):
			return s.explain(err)
		case attempt == maxAttempts:
			return fmt.Errorf("after %d attempts: %w", attempt, s.explain(err))
		case !wait.For(ctx, pauses.NextBackOff()):
			return fmt.Errorf("%w after: %w", ctx.Err(), s.explain(err))
		}
	}
	return ctx.Err()
}

func isTransient(err error) bool {
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		_, refused := errors.AsType[refusal](err)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return !refused && !untrusted
	}
	switch answer.Code { // the end of an upload can fail inside a 200, so the status does not tell all
	case codeConflict, "OperationAborted", "SlowDown", "InternalError", "ServiceUnavailable", "RequestTimeout", "IncompleteBody", "BadDigest":
		return true
	}
	status := answer.StatusCode
	return status >= 500 && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// advice says what to do about each of S3's error codes.
var advice = map[string]string{
	"NoSuchBucket":          "create the bucket, or correct archive.url",
	"InvalidAccessKeyId":    "check archive.access_key",
	"SignatureDoesNotMatch": "check archive.secret_key",
	"ExpiredToken":          "renew archive.session_token and its keys",
	"InvalidToken":          "check archive.session_token",
	"RequestTimeTooSkewed":  "set this machine's clock",
	"SlowDown":              "the server is throttling requests",
	"NotImplemented":        "the archive needs a server with conditional writes, multipart uploads and ListObjectsV2",
	"AccessDenied":          "archive.access_key needs s3:ListBucket and s3:GetObject, and for writing s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload",
}

// explain turns the library's error into a sentinel, or into words for an operator.
func (s *s3) explain(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; check archive.endpoint, and name a private authority's certificate in archive.ca", err)
	}
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	switch {
	case !answered:
		return err
	case answer.Code == minio.PreconditionFailed || answer.StatusCode == http.StatusPreconditionFailed:
		return ErrExists
	case answer.Code == minio.NoSuchKey:
		return ErrNotFound
	}
	message := answer.Message
	for _, secret := range []string{s.settings.SecretKey, s.settings.SessionToken} { // a proxy's page may quote the request
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "(hidden)")
		}
	}
	text := fmt.Sprintf("%s answered %.60s, %.200q", s.client.EndpointURL().Host, answer.Code, message)
	if next, ok := advice[answer.Code]; ok {
		text += "; " + next
	} else if answer.Region != "" && answer.Region != s.settings.Region && answer.StatusCode < 500 {
		text += fmt.Sprintf("; set archive.region to %.40q", answer.Region)
	}
	return errors.New(text)
}
