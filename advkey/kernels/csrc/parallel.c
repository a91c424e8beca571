/* Spreads tasks over threads.

   After each operation torch's OpenMP workers spin for milliseconds, and threads of our own would
   have to fight them for the cores. So where the process has an OpenMP runtime we hand the tasks
   to those same workers. Elsewhere we start threads for the call. Calls share no state. */
#include "kernels.h"

#ifdef _MSC_VER
#include <intrin.h>
#define INCREMENT(counter) (_InterlockedIncrement(counter) - 1)
#else
#define INCREMENT(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
#endif

#ifndef _WIN32
#include <dlfcn.h>
#endif

enum {
    MAX_THREADS = 1024,
    /* Enough to even out a slow thread, and few enough that each writes long runs of memory. */
    SHARES_PER_THREAD = 8,
};

typedef struct {
    Task task;
    const void *context;
    size_t count, share;
    long shares_taken, failures;
} Job;

typedef struct {
    Job *job;
    PyThread_type_lock running;
} Worker;

/* GCC's entry point, which the LLVM and Intel runtimes also export. */
static void (*openmp_parallel)(void (*work)(void *), void *job, unsigned threads, unsigned flags);

void find_openmp(void)
{
#ifndef _WIN32
    void *symbol = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    memcpy(&openmp_parallel, &symbol, sizeof symbol);
#endif
}

static void work(void *argument)
{
    Job *job = argument;
    size_t first;
    while ((first = (size_t)INCREMENT(&job->shares_taken) * job->share) < job->count)
        for (size_t index = first; index < smaller(first + job->share, job->count); index++)
            if (!job->task(job->context, index))
                (void)INCREMENT(&job->failures);
}

static void work_then_signal(void *argument)
{
    Worker *worker = argument;
    work(worker->job);
    PyThread_release_lock(worker->running);
}

static bool start_worker(Worker *worker, Job *job)
{
    *worker = (Worker){job, PyThread_allocate_lock()};
    if (!worker->running)
        return false;
    PyThread_acquire_lock(worker->running, WAIT_LOCK);
    if (PyThread_start_new_thread(work_then_signal, worker) == (unsigned long)-1)
        PyThread_release_lock(worker->running); /* the other threads take its share */
    return true;
}

static void join_worker(Worker *worker)
{
    PyThread_acquire_lock(worker->running, WAIT_LOCK);
    PyThread_release_lock(worker->running);
    PyThread_free_lock(worker->running);
}

static void work_on_new_threads(Job *job, size_t threads)
{
    Worker workers[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < threads && start_worker(&workers[started], job))
        started++;

    Py_BEGIN_ALLOW_THREADS
    work(job);
    while (started > 0)
        join_worker(&workers[--started]);
    Py_END_ALLOW_THREADS
}

bool run_tasks(Task task, const void *context, size_t count, Resources resources)
{
    const size_t threads = count > 1 ? smaller(resources.threads, MAX_THREADS) : 1;
    Job job = {task, context, count, divide_up(count, threads * SHARES_PER_THREAD), 0, 0};

    if (threads > 1 && resources.share_openmp && openmp_parallel) {
        /* The whole team even for few tasks: a smaller one makes the runtime end its spares. */
        Py_BEGIN_ALLOW_THREADS
        openmp_parallel(work, &job, (unsigned)threads, 0);
        Py_END_ALLOW_THREADS
    } else {
        work_on_new_threads(&job, smaller(threads, count));
    }
    return job.failures == 0;
}
