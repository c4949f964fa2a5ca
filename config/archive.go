package config

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// Archive says where the continuous archive goes. Without a URL none is written, and the keys for S3 only
// serve a restore.
type Archive struct {
	// `file:///folder` or `s3://bucket/prefix`. All nodes must reach the same place, so a folder is a shared mount, with
	// hard links. See docs/archive.md. Default: No archive.
	URL string `yaml:"url,omitempty"`
	// How far back a restore can reach.
	Keep time.Duration `yaml:"keep,omitempty"`

	// The URL of another S3 server, such as `https://s3.example.com:9000`. Default: AWS.
	Endpoint string `yaml:"endpoint,omitempty"`
	// The bucket's region. AWS needs it. Default: `us-east-1` with an `endpoint`.
	Region string `yaml:"region,omitempty"`
	// Needed for S3. It comes only from here: not from the URL, `~/.aws`, `AWS_` variables or an instance's role.
	AccessKey string `yaml:"access_key,omitempty"`
	// Needed with `access_key`.
	SecretKey string `yaml:"secret_key,omitempty"`
	// Goes with temporary keys.
	SessionToken string `yaml:"session_token,omitempty"`
	// A PEM file with the authorities to trust for the endpoint, relative to the config file. Default: The system's.
	CA string `yaml:"ca,omitempty"`
}

var (
	validBucket = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	validRegion = regexp.MustCompile(`^[\w-]*$`)
)

// Validate returns the first fault, with its key. It quotes no value, since a misplaced one may be a secret.
func (a *Archive) Validate() error {
	if *a == (Archive{}) { // as in a Config that did not start from Default
		return nil
	}
	scheme, err := checkArchiveURL(a.URL)
	forS3 := *a != Archive{URL: a.URL, Keep: a.Keep}
	switch {
	case err != nil:
		return under(err, "url")
	case a.Keep <= 0 || a.Keep > longest:
		return Invalid("keep", "must be above 0 and at most 100 years")
	case scheme == "file" && forS3:
		return Invalid("url", "names a folder, so nothing would go to S3: give s3://bucket/prefix, or leave only url and keep")
	case scheme == "s3" || forS3:
		return a.validateS3()
	}
	return nil
}

func checkArchiveURL(text string) (scheme string, err error) {
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@") && (err != nil || u.Host != "" && u.User != nil):
		return "", errors.New("must not hold credentials; give them as archive.access_key and archive.secret_key")
	case err != nil || u.Scheme != "file" && u.Scheme != "s3":
		return "", errors.New("expected file:///folder or s3://bucket/prefix")
	case strings.ContainsAny(text, "?#"):
		return "", errors.New("must not have a ? or #; the endpoint, region and credentials are keys of the archive section")
	case u.Scheme == "file" && (u.Host != "" || u.User != nil || strings.Trim(u.Path, "/") == ""):
		return "", errors.New("expected three slashes and a folder's whole path, such as file:///var/backups/paygrid")
	case u.Scheme == "s3" && !validBucket.MatchString(u.Host):
		return "", errors.New("expected a bucket's name after s3://, of 3 to 63 lower-case letters, digits, dots and hyphens; the server goes in archive.endpoint")
	case u.Scheme == "s3" && (strings.Contains(u.Path, "//") || strings.Contains(u.Path+"/", "/./") || strings.Contains(u.Path+"/", "/../")):
		return "", errors.New("its prefix must not have a part that is empty, . or ..; S3 servers disagree on what those mean")
	}
	return u.Scheme, nil
}

func (a *Archive) validateS3() error {
	endpoint, err := url.Parse(a.Endpoint)
	switch {
	case strings.Contains(a.Endpoint, "@"):
		return Invalid("endpoint", "must not hold credentials; give them as access_key and secret_key")
	case a.Endpoint != "" && (err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "" ||
		strings.Trim(endpoint.Path, "/") != "" || strings.ContainsAny(a.Endpoint, "?#")):
		return Invalid("endpoint", "expected the server's URL without a path, such as https://s3.example.com:9000; the bucket goes in url")
	case a.CA != "" && endpoint.Scheme == "http":
		return Invalid("ca", "needs an https:// endpoint")
	case a.AccessKey == "" || a.SecretKey == "":
		return errors.New("S3 needs archive.access_key and archive.secret_key, which are looked for nowhere else; ${NAME} takes one from a variable")
	case a.Endpoint == "" && a.Region == "":
		return errors.New("S3 needs archive.region for a bucket at AWS, or archive.endpoint for another server")
	case !validRegion.MatchString(a.Region):
		return Invalid("region", "expected a name such as ap-northeast-1")
	}
	return cmp.Or(checkCredential("access_key", a.AccessKey), checkCredential("secret_key", a.SecretKey), checkCredential("session_token", a.SessionToken))
}

// checkCredential catches the line break that comes with a secret from a file.
func checkCredential(key, value string) error {
	if value != strings.TrimSpace(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return Invalid(key, "has a line break, or a space at one end; remove that")
	}
	return nil
}
