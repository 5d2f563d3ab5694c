package cluster

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Root returns the folder of the promtsd module, which must hold the working
// directory.
func Root() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// cached returns the path of an entry of the cache, after fill has had the
// chance to make it. A file lock keeps other test binaries out meanwhile.
func cached(entry string, fill func(root, path string) error) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "promtsd", entry)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if err := fill(root, path); err != nil {
		return "", fmt.Errorf("prepare %s: %w", entry, err)
	}
	return path, nil
}

// jars returns the folder of the jars that tests/cluster/NAME/pom.xml lists.
func jars(name string) (string, error) { return jarsWith(name, name) }

// jarsWith is jars for a POM that takes properties, under a cache entry of their own.
func jarsWith(entry, name string, properties ...string) (string, error) {
	return cached("jars/"+entry, func(root, dir string) error {
		pomPath := filepath.Join(root, "tests", "cluster", name, "pom.xml")
		pom, err := os.ReadFile(pomPath)
		if err != nil {
			return err
		}
		// The copy of the POM is written last, so it vouches for a whole fetch.
		receipt := filepath.Join(dir, "pom.xml")
		if fetched, err := os.ReadFile(receipt); err == nil && bytes.Equal(fetched, pom) {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		args := []string{"--batch-mode", "--quiet", "--file", pomPath, "dependency:copy-dependencies", "-DoutputDirectory=" + dir}
		if _, err := output(exec.Command("mvn", append(args, properties...)...)); err != nil {
			return err
		}
		return os.WriteFile(receipt, pom, 0o644)
	})
}

// tool returns the binary of a package that the tests/tools module pins.
func tool(pkg string) (string, error) {
	return cached("bin/"+filepath.Base(pkg), func(root, path string) error {
		module := filepath.Join(root, "tests", "tools")
		pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
		if err != nil {
			return err
		}
		if built, err := buildinfo.ReadFile(path); err == nil {
			pin := built.Main.Path + " " + built.Main.Version + " "
			if strings.Contains(strings.ReplaceAll(string(pins), "\n", " "), pin) {
				return nil
			}
		}
		if err := goBuild(module, pkg, path+".partial", false); err != nil {
			return err
		}
		return os.Rename(path+".partial", path)
	})
}

func goBuild(module, pkg, path string, race bool) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path, pkg)
	cmd.Dir = module
	if !race {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	_, err := output(cmd)
	return err
}

// PromtsdBinary builds ./cmd/promtsd, once in a run, and returns its path. Under
// the race detector it has the detector too, and exits at the first race.
func PromtsdBinary() (string, error) { return promtsdBinary() }

var promtsdBinary = sync.OnceValues(func() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	// Each checkout has a binary of its own, which Go relinks only when stale.
	info, _ := debug.ReadBuildInfo()
	race := info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if race {
		if err := os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
			return "", err
		}
	}
	checkout := sha256.Sum256(fmt.Append(nil, root, race))
	return cached(fmt.Sprintf("checkouts/%x/promtsd", checkout[:6]), func(root, path string) error {
		return goBuild(root, "./cmd/promtsd", path, race)
	})
})

// PrometheusBinary returns the pinned Prometheus, which it builds on first use.
func PrometheusBinary() (string, error) {
	return tool("github.com/prometheus/prometheus/cmd/prometheus")
}

// VictoriaMetricsBinary returns the pinned VictoriaMetrics, which it builds on
// first use.
func VictoriaMetricsBinary() (string, error) {
	return tool("github.com/VictoriaMetrics/VictoriaMetrics/app/victoria-metrics")
}

// debianBinary returns the program that the Debian package of that name installs.
func debianBinary(name string) (string, error) {
	path, err := exec.LookPath("/usr/bin/" + name)
	if err != nil {
		return "", fmt.Errorf("%w: run apt-get install %s", err, name)
	}
	return path, nil
}
