package cluster

import (
	"os/exec"
	"path/filepath"
)

// addJava puts the classes that the options need into a folder of the class path.
func (h *HBase) addJava(jarDir, into string) error {
	if h.options.WitnessedLog {
		if err := compileJava("WitnessedLog", jarDir, into); err != nil {
			return err
		}
	}
	if !h.options.SteppedClock {
		return nil
	}
	if err := compileJava("SteppedClock", jarDir, into); err != nil {
		return err
	}
	return h.SetClockOffset(0)
}

// compileJava compiles tests/cluster/java/CLASS.java into a folder.
func compileJava(class, jarDir, into string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	source := filepath.Join(root, "tests", "cluster", "java", class+".java")
	_, err = output(exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jarDir+"/*", "-d", into, source))
	return err
}
