package testhost

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// A J8583 is a host built on the Java library of that name, for one encoding.
type J8583 struct {
	Address string // for links
	URL     string // under which it serves /ledger
}

// StartJ8583 runs the Host.java in dir until the test ends, and returns a host for each encoding.
func StartJ8583(t testing.TB, dir string, encodings ...string) map[string]J8583 {
	if _, err := exec.LookPath("mvn"); err != nil {
		const missing = "needs the packages maven and default-jdk-headless"
		if os.Getenv("CI") == "true" {
			t.Fatal(missing)
		}
		t.Skip(missing)
	}
	jars := t.TempDir()
	fetch := exec.CommandContext(t.Context(), "mvn", "--batch-mode", "--quiet", "--file", filepath.Join(dir, "pom.xml"),
		"dependency:copy-dependencies", "-DoutputDirectory="+jars)
	if output, err := fetch.CombinedOutput(); err != nil {
		t.Fatalf("fetching j8583: %v\n%s", err, output)
	}
	java := exec.CommandContext(t.Context(), "java", append([]string{"-cp", filepath.Join(jars, "*"), filepath.Join(dir, "Host.java")}, encodings...)...)
	java.Stderr = t.Output()
	ports, err := java.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := java.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = java.Wait() }) // it has been killed

	hosts := map[string]J8583{}
	for _, encoding := range encodings {
		var links, books int
		if _, err := fmt.Fscanln(ports, &links, &books); err != nil {
			t.Fatal(err)
		}
		hosts[encoding] = J8583{Address: fmt.Sprint("127.0.0.1:", links), URL: fmt.Sprint("http://127.0.0.1:", books)}
	}
	return hosts
}
