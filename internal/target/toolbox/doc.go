// Package toolbox is the target for a program that offers tools, whatever protocol it speaks. It starts the program
// in the lab among decoys, and carries the probe through each tool that runs commands. A Driver does the talking.
package toolbox
