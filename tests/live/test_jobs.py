"""The jobs of the benchmark stay within their counts. Times are not judged here."""

from live_support import Case

from benchmarks.jobs import drafts, folders, form, kitchen, scale, summaries, tidy


class Jobs(Case):
    def test_tidying_thirty_files(self):
        job = tidy.run("all")
        self.assertLessEqual(job.approvals, 3)
        self.assertLessEqual(job.tokens, 8000)

    def test_the_three_jobs_in_a_workspace_and_taking_them_back(self):
        for work, most in zip(folders.JOBS, (2, 3, 3), strict=True):
            job, undone = folders.run(work)
            self.assertLessEqual(job.approvals, most, work.name)
            self.assertEqual(undone, 1, work.name)

    def test_three_drafts_take_two_decisions_each_and_one_to_take_back(self):
        for work in drafts.JOBS:
            job, undone = drafts.run(work)
            self.assertEqual((job.approvals, undone), (2, 1), work.name)

    def test_summarising_five_files_with_one_prompt(self):
        job, undone = summaries.run()
        self.assertEqual((job.approvals, job.calls, undone), (1, 5, 1))

    def test_five_rows_into_a_form(self):
        job = form.run()
        self.assertEqual((job.approvals, job.calls), (1, 0))

    def test_going_to_the_kitchen(self):
        self.assertEqual(kitchen.run("all").approvals, 1)

    def test_a_long_tasks_request_is_bounded_and_mostly_repeats(self):
        _, longest, repeated = scale.long_task(400)
        self.assertLess(longest, 70_000)
        self.assertGreater(repeated, 0.8)
