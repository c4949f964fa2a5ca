package localcluster

import "path/filepath"

// Program describes a server of another kind, such as S3. It sees none of this process's environment, and has
// dir as its home and for its log. It is ready when readyPath below url answers 200.
func Program(binary, dir, url, readyPath string, args ...string) *Process {
	name := filepath.Base(binary)
	return &Process{
		Name: name, URL: url, LogFile: filepath.Join(dir, name+".log"),
		binary: binary, args: args, env: []string{"HOME=" + dir, "TMPDIR=" + dir}, readyPath: readyPath,
	}
}
