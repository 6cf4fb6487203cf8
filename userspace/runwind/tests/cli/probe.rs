// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `runwind probe` refuses before it needs the module.

use crate::sframe::Shell;

const SOURCE: &str = "struct job { int id; long a[3]; struct opaque *next; };
void run(struct job *job, struct job copy, int count) {}
int main(void) {}";

#[test]
fn errors_name_their_cause_and_nothing_runs() {
    let shell = Shell::new();
    shell.run(crate::sites::BUILD);
    shell.run(&format!(
        "echo '{SOURCE}' >job.c; gcc -g job.c -o job; gcc job.c -o bare; gcc -m32 job.c -o old; cp job v1:job"
    ));
    for (spec, words) in [
        (
            "./out:f:+0x9",
            "+0x9 is not the start of an instruction of f; the nearest are +0x8 and +0xd",
        ),
        ("./out:f:+0x20", "the nearest is +0xd"),
        ("./out:f:entry x@user", "column 16: @user is for kernel probes"),
        ("libnowhere:f:entry", "there is no library or program called libnowhere"),
        ("./old:run:entry", "its code is for 32-bit x86"),
        ("./job:walk:entry", "no function matches walk"),
        ("./v1:job:walk:entry", "no function matches walk"),
        ("./job:run:entry jbo", "there is no such variable; the function has job, copy, count"),
        ("./job:run:entry job->name", "job has no member name; it has id, a, next"),
        ("./job:run:entry job.id", "write ->id"),
        ("./job:run:entry copy->id", "write .id"),
        ("./job:run:entry copy", "name a member"),
        ("./job:run:entry job->a[3]", "beyond the 3 elements"),
        ("./job:run:entry job->next->id", "nothing describes the members of opaque"),
        ("./job:run:entry count:string", "neither a pointer nor an array"),
        ("./job:run:entry %x0", "the registers are r8 to r15, ax"),
        ("./job:run:entry @nothing", "there is no such symbol"),
        ("./job:run:return $retval", "the function returns nothing"),
        ("./bare:run:entry count", "build it with -g"),
        ("./bare:run:entry $params", "build it with -g"),
    ] {
        let (status, output, errors) =
            shell.try_run(&format!("runwind probe -e '{spec}' -- echo ran"));
        assert!(status == 1 && output.is_empty() && errors.contains(words), "{spec}: {errors}");
    }
}
