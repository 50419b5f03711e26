"""Serves 95 records through each of Django REST framework's three paginators, on the port given."""
import sys
from wsgiref.simple_server import make_server

import django
from django.conf import settings

settings.configure(
    ROOT_URLCONF=__name__,
    SECRET_KEY="test",
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    REST_FRAMEWORK={"PAGE_SIZE": 10, "UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": []},
)
django.setup()

from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.urls import path
from rest_framework import generics, pagination, serializers


class Record(models.Model):
    class Meta:
        app_label = "listing"
        ordering = ["id"]


class RecordSerializer(serializers.ModelSerializer):
    class Meta:
        model = Record
        fields = ["id"]


class ByCursor(pagination.CursorPagination):
    ordering = "id"


with connection.schema_editor() as editor:
    editor.create_model(Record)
Record.objects.bulk_create(Record(id=n) for n in range(95))

paginators = {"pages": pagination.PageNumberPagination, "offset": pagination.LimitOffsetPagination, "cursor": ByCursor}
urlpatterns = [
    path(name, generics.ListAPIView.as_view(queryset=Record.objects.all(), serializer_class=RecordSerializer, pagination_class=paginator))
    for name, paginator in paginators.items()
]
server = make_server("127.0.0.1", int(sys.argv[1]), get_wsgi_application())
print("listening", flush=True)
server.serve_forever()
